package millrace;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Runs a Nexmark query in Flink SQL. The query is given as the path of a script, whose last statement it is. */
public final class FlinkNexmark {
    /** What Flink's page on tuning advises for aggregates and joins that update their results. */
    private static final Map<String, String> TUNING = Map.of(
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.allow-latency", "2s",
            "table.exec.mini-batch.size", "50000",
            "table.local-time-zone", "UTC");

    private FlinkNexmark() {
    }

    public static void main(String[] arguments) throws Exception {
        Nexmark.measure(arguments, FlinkNexmark::run);
    }

    private static long run(Nexmark run) throws Exception {
        StreamExecutionEnvironment streams = LocalFlink.environment(run.threads(), TUNING);
        StreamTableEnvironment tables = StreamTableEnvironment.create(streams);
        String script = Files.readString(Path.of(run.query())).replace("$EVENTS", run.events());
        String[] statements = script.strip().split(";");
        for (int index = 0; index < statements.length - 1; index++) {
            tables.executeSql(statements[index]);
        }
        tables.toChangelogStream(tables.sqlQuery(statements[statements.length - 1])).sinkTo(new Results(run.results()));
        return streams.execute().getNetRuntime();
    }

    private record Results(String folder) implements Sink<Row> {
        @Override
        public SinkWriter<Row> createWriter(WriterInitContext context) throws IOException {
            int subtask = context.getTaskInfo().getIndexOfThisSubtask();
            return new Changes(new RowFile(folder, "added-" + subtask), new RowFile(folder, "retracted-" + subtask));
        }
    }

    private record Changes(RowFile added, RowFile retracted) implements SinkWriter<Row> {
        @Override
        public void write(Row row, Context context) throws IOException {
            boolean adds = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
            (adds ? added : retracted).write(row.getArity(), row::getField);
        }

        @Override
        public void flush(boolean endOfInput) {
            // There are no checkpoints, and closing flushes.
        }

        @Override
        public void close() throws IOException {
            added.close();
            retracted.close();
        }
    }
}
