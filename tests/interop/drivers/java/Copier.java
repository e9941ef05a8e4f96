import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java driver's verb {@code copier}. */
record Copier(String bootstrap, String id, String source, String target, int partitions) {
    static void run(String bootstrap, String id, String source, String target, int partitions)
            throws ExecutionException, InterruptedException, IOException {
        var copier = new Copier(bootstrap, id, source, target, partitions);
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        var serializer = new StringSerializer();
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "transactional.id", id);
        try (var producer = new KafkaProducer<>(config, serializer, serializer)) {
            producer.initTransactions();
            Member.report("done");
            for (String command; (command = commands.readLine()) != null; Member.report("done")) {
                switch (command) {
                    case "commit" -> producer.commitTransaction();
                    case "abort" -> producer.abortTransaction();
                    default -> copier.copy(producer, Integer.parseInt(command.split(" ")[1]));
                }
            }
        }
    }

    private void copy(Producer<String, String> producer, int count) throws ExecutionException, InterruptedException {
        var deserializer = new StringDeserializer();
        Map<String, Object> config = Map.of(
                "bootstrap.servers", bootstrap,
                "group.id", id,
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "max.poll.records", 1);
        try (var consumer = new KafkaConsumer<>(config, deserializer, deserializer)) {
            consumer.subscribe(List.of(source));
            producer.beginTransaction();
            for (int copied = 0; copied < count; ) {
                var records = consumer.poll(Duration.ofSeconds(1));
                for (var record : records) {
                    producer.send(new ProducerRecord<>(target, copied++ % partitions, null, record.value())).get();
                }
                if (copied == count) {
                    producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                }
            }
        }
    }
}
