import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives the Java client with its defaults. The README describes the input and output. */
public final class Driver {
    private Driver() {}

    public static void main(String[] args) throws ExecutionException, InterruptedException, IOException {
        switch (args[0]) {
            case "produce" -> produce(args[1], input());
            case "consume" -> consume(args[1], input());
            case "member" -> Member.run(args[1], args[2], args[3], args[4], args[5]);
            case "stream" -> Stream.run(args[1], args[2], Integer.parseInt(args[3]), args[4]);
            case "copier" -> Copier.run(args[1], args[2], args[3], args[4], Integer.parseInt(args[5]));
            default -> throw new IllegalArgumentException("unknown verb " + args[0]);
        }
    }

    private static List<String[]> input() {
        return new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().map(line -> line.split(" ")).toList();
    }

    private static void produce(String bootstrap, List<String[]> lines)
            throws ExecutionException, InterruptedException {
        var serializer = new ByteArraySerializer();
        for (var codec : lines.stream().collect(Collectors.groupingBy(fields -> fields[2])).entrySet()) {
            var config = Settings.of(bootstrap);
            config.put("compression.type", codec.getKey());
            try (var producer = new KafkaProducer<>(config, serializer, serializer)) {
                for (var acknowledgement : codec.getValue().stream().map(Driver::parse).map(producer::send).toList()) {
                    acknowledgement.get();
                }
            }
        }
    }

    private static void consume(String bootstrap, List<String[]> lines) {
        var partitions = lines.stream().map(fields -> new TopicPartition(fields[0], Integer.parseInt(fields[1]))).toList();
        long missing = lines.stream().mapToLong(fields -> Long.parseLong(fields[2])).sum();
        var deserializer = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(Settings.of(bootstrap), deserializer, deserializer)) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            while (missing > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(format(record));
                    missing--;
                }
            }
        }
    }

    private static ProducerRecord<byte[], byte[]> parse(String[] fields) {
        var headers = new ArrayList<Header>();
        for (int i = 6; i < fields.length; i += 2) {
            headers.add(new RecordHeader(new String(decode(fields[i]), UTF_8), decode(fields[i + 1])));
        }
        return new ProducerRecord<>(
                fields[0], Integer.valueOf(fields[1]), Long.valueOf(fields[3]), decode(fields[4]), decode(fields[5]), headers);
    }

    private static String format(ConsumerRecord<byte[], byte[]> record) {
        var fields = new ArrayList<Object>(List.of(record.topic(), record.partition(), record.offset(), record.timestamp()));
        fields.add(encode(record.key()));
        fields.add(encode(record.value()));
        for (Header header : record.headers()) {
            fields.add(encode(header.key().getBytes(UTF_8)));
            fields.add(encode(header.value()));
        }
        return fields.stream().map(String::valueOf).collect(Collectors.joining(" "));
    }

    private static byte[] decode(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field, 1, field.length());
    }

    private static String encode(byte[] data) {
        return data == null ? "-" : "x" + HexFormat.of().formatHex(data);
    }
}
