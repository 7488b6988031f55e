package millrace;

/** One split's place in a workload. Like the plugin, it keeps time without a division for each event. */
final class Cursor {
    private static final long SPREAD = 0x9E3779B97F4A7C15L;
    private static final long MILLISECONDS = 1000;

    private final Workload workload;
    private final int stride;
    private long index;
    private long time;
    private long remainder;
    private long nextWatermark;

    Cursor(Workload workload, int split, int splits) {
        this.workload = workload;
        stride = splits;
        index = split;
        time = workload.start() + split * MILLISECONDS / workload.rate();
        remainder = split * MILLISECONDS % workload.rate();
        nextWatermark = watermark() + workload.slide();
    }

    int key() {
        return Integer.remainderUnsigned((int) (index * SPREAD >>> Integer.SIZE), workload.keys());
    }

    long time() {
        return time;
    }

    void advance() {
        index += stride;
        remainder += stride * MILLISECONDS;
        if (remainder >= workload.rate()) {
            time += remainder / workload.rate();
            remainder %= workload.rate();
        }
    }

    /** The last window's end that no event still to come lies before. */
    long watermark() {
        return time - time % workload.slide();
    }

    boolean owesWatermark() {
        return time >= nextWatermark;
    }

    void markWatermarkSent() {
        nextWatermark = watermark() + workload.slide();
    }
}
