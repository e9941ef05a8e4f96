import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.LogTruncationException;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.OffsetOutOfRangeException;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The producer and the consumer of one connection to {@link Remote}. */
final class RemoteSession implements AutoCloseable, ConsumerRebalanceListener {
    private final BlockingQueue<Map<String, ?>> deliveries = new LinkedBlockingQueue<>();
    private final BlockingQueue<Map<String, ?>> news = new LinkedBlockingQueue<>();
    private JsonNode settings;
    private KafkaProducer<String, String> producer;
    private KafkaConsumer<String, String> consumer;

    Map<String, ?> call(JsonNode request) {
        switch (request.get("call").asText()) {
            case "configure" -> settings = request;
            case "producer" -> startProducer(request);
            case "send" -> {
                request.get("records").forEach(this::send);
                return Map.of("deliveries", drain(deliveries));
            }
            case "begin" -> producer.beginTransaction();
            case "send_offsets" -> producer.sendOffsetsToTransaction(offsets(request), consumer.groupMetadata());
            case "end" -> end(request.get("commit").asBoolean());
            case "assign" -> assign(request);
            case "subscribe" -> subscribe(request);
            case "poll" -> {
                poll();
                return Map.of("news", drain(news));
            }
            case "commit" -> consumer.commitSync(offsets(request));
            case "committed" -> {
                var found = new ArrayList<Map<String, ?>>();
                consumer.committed(parse(request.get("partitions")).keySet())
                        .forEach((partition, at) -> found.add(fields(partition, "offset", at == null ? -1 : at.offset())));
                return Map.of("offsets", found);
            }
            default -> throw new IllegalArgumentException("unknown call " + request);
        }
        return Map.of();
    }

    @Override
    public void close() {
        if (producer != null) {
            producer.close(Duration.ZERO);
        }
        if (consumer != null) {
            consumer.close(CloseOptions.timeout(requestTimeout()));
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        int generation = consumer.groupMetadata().generationId();
        news.add(Map.of("kind", "assigned", "partitions", format(partitions), "generation", generation));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        news.add(Map.of("kind", "revoked", "partitions", format(partitions)));
    }

    private Duration requestTimeout() {
        return Duration.ofMillis(settings.get("request_ms").asInt());
    }

    private Map<String, Object> config() {
        int requestMs = settings.get("request_ms").asInt();
        return new HashMap<>(Map.of(
                "bootstrap.servers", settings.get("bootstrap").asText(),
                "client.id", settings.get("name").asText(),
                "request.timeout.ms", requestMs,
                "socket.connection.setup.timeout.ms", requestMs,
                "socket.connection.setup.timeout.max.ms", requestMs,
                "reconnect.backoff.max.ms", 500,
                "retry.backoff.max.ms", 500,
                "metadata.max.age.ms", 3000,
                "enable.metrics.push", false,
                "metric.reporters", ""));
    }

    private void startProducer(JsonNode request) {
        boolean idempotent = request.get("idempotent").asBoolean();
        boolean transactional = request.hasNonNull("transactional_id");
        var config = config();
        config.put("enable.idempotence", idempotent);
        config.put("acks", idempotent ? "all" : "1");
        config.put("compression.type", request.get("codec").asText());
        config.put("delivery.timeout.ms", Integer.MAX_VALUE);
        config.put("max.block.ms", settings.get("call_ms").asInt());
        if (transactional) {
            config.put("transactional.id", request.get("transactional_id").asText());
            config.put("transaction.timeout.ms", settings.get("transaction_ms").asInt());
        }
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        if (transactional) {
            producer.initTransactions();
        }
    }

    private void send(JsonNode fields) {
        var record = new ProducerRecord<>(
                fields.get("topic").asText(),
                fields.get("partition").asInt(),
                fields.get("timestamp").asLong(),
                fields.get("key").textValue(),
                fields.get("value").textValue());
        for (var header : fields.get("headers")) {
            record.headers().add(header.get(0).asText(), header.get(1).asText().getBytes(UTF_8));
        }
        var id = fields.get("headers").get(0).get(1).asText();
        producer.send(record, (stored, error) -> deliveries.add(
                error == null ? Map.of("id", id, "offset", stored.offset()) : Map.of("id", id, "error", error.toString())));
    }

    private void end(boolean commit) {
        if (commit) {
            producer.commitTransaction();
        } else {
            producer.abortTransaction();
        }
    }

    private void startConsumer(Map<String, Object> config, boolean readCommitted) {
        config.put("isolation.level", readCommitted ? "read_committed" : "read_uncommitted");
        config.put("enable.auto.commit", false);
        config.put("fetch.max.wait.ms", 400);
        config.put("default.api.timeout.ms", settings.get("call_ms").asInt());
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    private void assign(JsonNode request) {
        var config = config();
        config.put("auto.offset.reset", "none");
        startConsumer(config, request.get("read_committed").asBoolean());
        var positions = offsets(request);
        consumer.assign(positions.keySet());
        positions.forEach(consumer::seek);
    }

    private void subscribe(JsonNode request) {
        var protocol = request.get("protocol").asText();
        int sessionMs = settings.get("session_ms").asInt();
        var config = config();
        config.put("group.id", request.get("group").asText());
        config.put("group.protocol", protocol);
        config.put("auto.offset.reset", "earliest");
        config.put("fetch.min.bytes", 100_000);
        config.put("max.poll.interval.ms", 2 * sessionMs);
        if (protocol.equals("classic")) {
            config.put("partition.assignment.strategy", RangeAssignor.class.getName());
            config.put("session.timeout.ms", sessionMs);
            config.put("heartbeat.interval.ms", 500);
        }
        startConsumer(config, true);
        consumer.subscribe(List.of(request.get("topic").asText()), this);
    }

    private void poll() {
        try {
            consumer.poll(Duration.ofMillis(100)).forEach(record -> news.add(format(record)));
        } catch (OffsetOutOfRangeException error) {
            System.err.println(settings.get("name").asText() + " " + error);
            var kind = error instanceof LogTruncationException ? "truncated" : "out_of_range";
            error.partitions().forEach(partition -> news.add(fields(partition, "kind", kind)));
        }
    }

    private static List<Map<String, ?>> drain(BlockingQueue<Map<String, ?>> queue) {
        var drained = new ArrayList<Map<String, ?>>();
        queue.drainTo(drained);
        return drained;
    }

    private static Map<TopicPartition, OffsetAndMetadata> offsets(JsonNode request) {
        return parse(request.get("offsets"));
    }

    private static Map<TopicPartition, OffsetAndMetadata> parse(JsonNode partitions) {
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        for (var one : partitions) {
            var partition = new TopicPartition(one.get("topic").asText(), one.get("partition").asInt());
            offsets.put(partition, new OffsetAndMetadata(one.path("offset").asLong()));
        }
        return offsets;
    }

    private static Map<String, Object> fields(TopicPartition partition) {
        return new HashMap<>(Map.of("topic", partition.topic(), "partition", partition.partition()));
    }

    private static Map<String, Object> fields(TopicPartition partition, String key, Object value) {
        var fields = fields(partition);
        fields.put(key, value);
        return fields;
    }

    private static List<Map<String, Object>> format(Collection<TopicPartition> partitions) {
        return partitions.stream().map(RemoteSession::fields).toList();
    }

    private static Map<String, Object> format(ConsumerRecord<String, String> record) {
        var headers = new ArrayList<List<String>>();
        for (var header : record.headers()) {
            headers.add(Arrays.asList(header.key(), header.value() == null ? null : new String(header.value(), UTF_8)));
        }
        var fields = fields(new TopicPartition(record.topic(), record.partition()), "kind", "record");
        fields.put("offset", record.offset());
        fields.put("timestamp", record.timestamp());
        fields.put("key", record.key());
        fields.put("value", record.value());
        fields.put("headers", headers);
        return fields;
    }
}
