import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The Java driver's verb {@code member}. */
final class Member implements ConsumerRebalanceListener {
    private Member() {}

    static void run(String bootstrap, String group, String topic, String protocol, String sessionTimeoutMs) {
        var config = Settings.of(bootstrap);
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        config.put("auto.commit.interval.ms", 200);
        if (protocol.equals("consumer")) {
            config.put("group.protocol", protocol);
        } else {
            var assignor = protocol.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
            config.put("partition.assignment.strategy", assignor.getName());
            config.put("session.timeout.ms", sessionTimeoutMs);
            config.put("heartbeat.interval.ms", 300);
        }

        var endOfInput = CompletableFuture.runAsync(Member::awaitEndOfInput);
        var deserializer = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, deserializer, deserializer)) {
            consumer.subscribe(List.of(topic), new Member());
            while (!endOfInput.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    report("record " + record.partition() + " " + record.offset());
                }
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("assigned " + partition.partition()));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("revoked " + partition.partition()));
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("lost " + partition.partition()));
    }

    static void report(String event) {
        System.out.println(System.nanoTime() + " " + event);
    }

    static void awaitEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
