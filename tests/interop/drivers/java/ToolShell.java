import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.TopicCommand;

/**
 * Runs the {@code main} methods of Kafka's tools one after another, to save a JVM start for each.
 * An input line is {@code MAIN_CLASS STDIN ARGUMENT...} and its answer {@code STATUS STDOUT STDERR},
 * with tabs between the fields and the three streams in hexadecimal.
 */
public final class ToolShell {
    private static final HexFormat HEX = HexFormat.of();

    private ToolShell() {}

    public static void main(String[] args) throws IOException {
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        var answers = System.out;
        for (String line; (line = commands.readLine()) != null; ) {
            var fields = line.split("\t", -1);
            var stdout = new ByteArrayOutputStream();
            var stderr = new ByteArrayOutputStream();
            System.setIn(new ByteArrayInputStream(HEX.parseHex(fields[1])));
            System.setOut(new PrintStream(stdout, true, UTF_8));
            System.setErr(new PrintStream(stderr, true, UTF_8));
            int status = run(fields[0], Arrays.copyOfRange(fields, 2, fields.length));
            answers.println(status + "\t" + HEX.formatHex(stdout.toByteArray()) + "\t" + HEX.formatHex(stderr.toByteArray()));
        }
    }

    private static int run(String mainClass, String[] arguments) throws IOException {
        var status = new CompletableFuture<Integer>();
        var shutdownHooks = new CopyOnWriteArrayList<Runnable>();
        Exit.setShutdownHookAdder((name, hook) -> shutdownHooks.add(hook));
        Exit.setExitProcedure((code, message) -> {
            status.complete(code);
            // As with a real exit, the caller never continues.
            new CompletableFuture<Void>().join();
        });

        try (var classes = new FreshToolClasses()) {
            var tool = new Thread(() -> {
                try {
                    classes.loadClass(mainClass).getMethod("main", String[].class).invoke(null, (Object) arguments);
                    status.complete(0);
                } catch (ReflectiveOperationException failure) {
                    failure.printStackTrace();
                    status.complete(1);
                }
            });
            tool.setContextClassLoader(classes);
            tool.setDaemon(true);
            tool.start();
            int code = status.join();
            shutdownHooks.forEach(Runnable::run);
            return code;
        }
    }

    /** Loads the tools anew, since they keep state in static fields. The client library is shared. */
    private static final class FreshToolClasses extends URLClassLoader {
        FreshToolClasses() {
            super(new URL[] {TopicCommand.class.getProtectionDomain().getCodeSource().getLocation()});
        }

        @Override
        protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (findResource(name.replace('.', '/') + ".class") == null) {
                return super.loadClass(name, resolve);
            }
            var loaded = findLoadedClass(name);
            return loaded != null ? loaded : findClass(name);
        }
    }
}
