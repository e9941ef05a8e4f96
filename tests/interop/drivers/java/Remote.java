import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Map;
import org.apache.kafka.common.KafkaException;

/** The Java client, making the calls that {@code faults/workload/remote.py} describes. */
public final class Remote {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Remote() {}

    public static void main(String[] args) throws IOException {
        try (var listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            listener.bind(UnixDomainSocketAddress.of(args[0]));
            while (true) {
                var connection = listener.accept();
                new Thread(() -> serve(connection)).start();
            }
        }
    }

    private static void serve(SocketChannel connection) {
        try (var session = new RemoteSession(); connection) {
            var requests = new BufferedReader(Channels.newReader(connection, UTF_8));
            var answers = Channels.newOutputStream(connection);
            for (String line; (line = requests.readLine()) != null; ) {
                Map<String, ?> answer;
                try {
                    answer = session.call(JSON.readTree(line));
                } catch (KafkaException | IllegalStateException error) {
                    answer = Map.of("error", error + (error.getCause() == null ? "" : ": " + error.getCause()));
                }
                answers.write((JSON.writeValueAsString(answer) + "\n").getBytes(UTF_8));
            }
        } catch (IOException | KafkaException error) {
            System.err.println("a session ended with " + error);
        }
    }
}
