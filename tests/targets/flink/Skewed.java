package demo;

import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Heavy costs three times as much as Light. Nearly all records then have one key, whose subtask of
 * Count cannot keep up, and holds back the others.
 */
public class Skewed {
    static volatile long sink;

    static long work(long x, int steps) {
        for (int i = 0; i < steps; i++)
            x = x * x + i;
        return x;
    }

    /** The records are large, so that the buffers fill at once. */
    static class Heavy implements MapFunction<Long, long[]> {
        public long[] map(Long number) {
            long[] record = new long[60];
            record[0] = number;
            record[1] = work(number, 300_000);
            return record;
        }
    }

    static class Light implements MapFunction<long[], long[]> {
        public long[] map(long[] record) {
            record[1] = work(record[1], 100_000);
            return record;
        }
    }

    static class Key implements KeySelector<long[], Long> {
        public Long getKey(long[] record) { return record[0] % 20 == 0 ? record[0] % 1000 : -1; }
    }

    static class Count extends RichMapFunction<long[], Long> {
        transient ValueState<Long> count;

        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Long.class));
        }

        public Long map(long[] record) throws Exception {
            for (int i = 0; i < 20; i++)
                count.update(count.value() == null ? 1 : count.value() + 1);
            return work(record[1], 1_500_000);
        }
    }

    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment();
        job.fromSequence(0, Long.MAX_VALUE - 1).name("numbers")
            .map(new Heavy()).name("Heavy")
            .map(new Light()).name("Light (v2; geo)").startNewChain()
            .keyBy(new Key())
            .map(new Count()).name("Count")
            .sinkTo(new DiscardingSink<>()).name("out");
        job.execute("skewed");
    }
}
