package millrace;

import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.logical.IntType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.TimestampType;

/** Emits SQL's internal rows, which need no conversion, and its own watermark once a slide. */
final class SequenceSource implements Source<RowData, NumberSequenceSplit, Collection<NumberSequenceSplit>> {
    static final RowType ROW = RowType.of(
            new LogicalType[] {new IntType(false), new TimestampType(false, 3)}, new String[] {"n", "event_time"});

    private static final long serialVersionUID = 1;

    /** Readers know their share from their index and ask for no splits, so any enumerator will do. */
    private static final NumberSequenceSource SPLITS = new NumberSequenceSource(0, Long.MAX_VALUE - 1);

    private final Workload workload;

    SequenceSource(Workload workload) {
        this.workload = workload;
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.CONTINUOUS_UNBOUNDED;
    }

    @Override
    public SourceReader<RowData, NumberSequenceSplit> createReader(SourceReaderContext context) {
        return new SequenceReader(new Cursor(workload, context.getIndexOfSubtask(), context.currentParallelism()));
    }

    @Override
    public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> createEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context) {
        return SPLITS.createEnumerator(context);
    }

    @Override
    public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> restoreEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context, Collection<NumberSequenceSplit> saved) {
        return SPLITS.restoreEnumerator(context, saved);
    }

    @Override
    public SimpleVersionedSerializer<NumberSequenceSplit> getSplitSerializer() {
        return SPLITS.getSplitSerializer();
    }

    @Override
    public SimpleVersionedSerializer<Collection<NumberSequenceSplit>> getEnumeratorCheckpointSerializer() {
        return SPLITS.getEnumeratorCheckpointSerializer();
    }

    private record SequenceReader(Cursor cursor) implements SourceReader<RowData, NumberSequenceSplit> {
        /** Emits one millisecond's events, in one reused row. */
        @Override
        public InputStatus pollNext(ReaderOutput<RowData> output) {
            if (cursor.owesWatermark()) {
                cursor.markWatermarkSent();
                // Flink's watermark is the last time that is complete.
                output.emitWatermark(new Watermark(cursor.watermark() - 1));
            }
            long time = cursor.time();
            GenericRowData row = GenericRowData.of(null, TimestampData.fromEpochMillis(time));
            while (cursor.time() == time) {
                row.setField(0, cursor.key());
                output.collect(row, time);
                cursor.advance();
            }
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            return CompletableFuture.completedFuture(null);
        }

        @Override
        public List<NumberSequenceSplit> snapshotState(long checkpoint) {
            throw new UnsupportedOperationException("the benchmark takes no checkpoints");
        }

        @Override
        public void start() {
            // There is nothing to open.
        }

        @Override
        public void addSplits(List<NumberSequenceSplit> splits) {
            // None are asked for.
        }

        @Override
        public void notifyNoMoreSplits() {
            // None are asked for.
        }

        @Override
        public void close() {
            // There is nothing to close.
        }
    }
}
