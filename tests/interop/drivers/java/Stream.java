import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java driver's verb {@code stream}. */
final class Stream {
    private static final long INTERVAL_MS = 5;

    private Stream() {}

    static void run(String bootstrap, String topic, int partitions, String key) throws InterruptedException {
        var endOfInput = CompletableFuture.runAsync(Member::awaitEndOfInput);
        var serializer = new StringSerializer();
        try (var producer = new KafkaProducer<>(Settings.of(bootstrap), serializer, serializer)) {
            for (int number = 0; !endOfInput.isDone(); number++) {
                var value = Integer.toString(number);
                producer.send(new ProducerRecord<>(topic, number % partitions, key, value), (stored, failure) -> {
                    if (failure != null) {
                        failure.printStackTrace();
                        System.exit(1);
                    }
                    Member.report("acknowledged " + stored.partition() + " " + stored.offset() + " " + value);
                });
                Thread.sleep(INTERVAL_MS);
            }
        }
    }
}
