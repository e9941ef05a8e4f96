import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/** What every client of the driver starts from. */
final class Settings {
    private Settings() {}

    /** The brokers' addresses, and the file that {@code DRIVER_SETTINGS} names. */
    static Properties of(String bootstrap) {
        var settings = new Properties();
        settings.put("bootstrap.servers", bootstrap);
        var file = System.getenv("DRIVER_SETTINGS");
        if (file != null) {
            try (var reader = Files.newBufferedReader(Path.of(file))) {
                settings.load(reader);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
        return settings;
    }
}
