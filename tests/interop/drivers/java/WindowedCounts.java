import java.io.IOException;
import java.io.StringReader;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A Kafka Streams application: {@code SOURCE TARGET GROUPS WINDOW_MS KEY=VALUE...}. It groups numbers by their remainder,
 * which takes a repartition, and counts each group in tumbling windows, in RocksDB. It writes the counts under the key
 * {@code REMAINDER@WINDOW_START}, and runs until its input ends or Streams gives up.
 */
public final class WindowedCounts {
    private static final Duration GRACE = Duration.ofHours(1);
    private static final int FIRST_SETTING = 4;

    private WindowedCounts() {}

    public static void main(String[] args) throws IOException {
        int groups = Integer.parseInt(args[2]);
        var window = Duration.ofMillis(Long.parseLong(args[3]));
        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[0])
                .groupBy((key, number) -> Long.toString(Long.parseLong(number) % groups), Grouped.as("remainders"))
                .windowedBy(TimeWindows.ofSizeAndGrace(window, GRACE))
                .count(Materialized.as("counts"))
                .toStream()
                .map((key, count) -> KeyValue.pair(key.key() + "@" + key.window().start(), count.toString()))
                .to(args[1]);

        var config = new Properties();
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        for (int i = FIRST_SETTING; i < args.length; i++) {
            config.load(new StringReader(args[i]));
        }
        try (var streams = new KafkaStreams(builder.build(), config)) {
            streams.setStateListener((state, previous) -> {
                Member.report(state.name());
                if (state == KafkaStreams.State.ERROR) {
                    System.exit(1);
                }
            });
            streams.start();
            Member.awaitEndOfInput();
        }
    }
}
