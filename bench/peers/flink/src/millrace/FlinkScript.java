package millrace;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Runs a script of Flink SQL that ends in an INSERT: to warm up, and again. Prints the seconds of the second run. */
public final class FlinkScript {
    private FlinkScript() {
    }

    /** Takes the script's path, the threads, what stands for $OUTPUT, and any settings as KEY=VALUE. */
    public static void main(String[] arguments) throws Exception {
        String script = Files.readString(Path.of(arguments[0])).strip();
        int threads = Integer.parseInt(arguments[1]);
        Map<String, String> settings = new HashMap<>(Map.of("table.local-time-zone", "UTC"));
        for (String setting : Arrays.copyOfRange(arguments, 3, arguments.length)) {
            String[] parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        run(script.replace("$OUTPUT", "warm-up"), threads, settings);
        System.out.println(run(script.replace("$OUTPUT", arguments[2]), threads, settings) / 1e3);
    }

    private static long run(String script, int threads, Map<String, String> settings) throws Exception {
        StreamTableEnvironment tables = StreamTableEnvironment.create(LocalFlink.environment(threads, settings));
        TableResult last = null;
        for (String statement : script.split(";")) {
            last = tables.executeSql(statement);
        }
        return last.getJobClient().orElseThrow().getJobExecutionResult().get().getNetRuntime();
    }
}
