package demo;

import java.lang.reflect.Method;
import java.util.function.LongUnaryOperator;
import java.util.zip.Deflater;

/**
 * Goes through every kind of frame, all the time. Each call is on a line that names its callee,
 * which is how the tests know an impossible stack.
 */
public class Mixed {
    interface Shape {
        long area(long x);
    }

    static class Square implements Shape {
        public long area(long x) { return twice(x) + 1; }
    }

    static class Circle implements Shape {
        public long area(long x) { return thrice(x) + 2; }
    }

    static class Line implements Shape {
        public long area(long x) { return x >> 1; }
    }

    static final Shape[] SHAPES = {new Square(), new Circle(), new Line()};
    static final byte[] TEXT = new byte[4096];
    static final Deflater DEFLATER = new Deflater();
    static volatile Object kept;
    static volatile long sink;

    static long twice(long x) { return x * 2 ^ x >>> 7; }

    static long thrice(long x) { return x * 3 ^ x >>> 9; }

    static long dispatch(long x) {
        for (int i = 0; i < 6000; i++)
            x += SHAPES[i % 3].area(x);
        return x;
    }

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void allocate() {
        for (int i = 0; i < 300; i++)
            kept = TEXT.clone();
    }

    static void compress() {
        DEFLATER.reset();
        DEFLATER.setInput(TEXT);
        DEFLATER.finish();
        DEFLATER.deflate(new byte[4096]);
    }

    static void readClock() {
        for (int i = 0; i < 1000; i++)
            sink = System.nanoTime();
    }

    static void fail() {
        throw new IllegalStateException();
    }

    static void recover() {
        for (int i = 0; i < 10; i++) {
            try {
                fail();
            } catch (IllegalStateException expected) {
                kept = expected;
            }
        }
    }

    public static void reflected() {
        sink = fibonacci(20);
    }

    static void round(Method method, LongUnaryOperator lambda) throws Exception {
        sink = lambda.applyAsLong(sink);
        allocate();
        compress();
        readClock();
        recover();
        method.invoke(null);
    }

    public static void main(String[] arguments) throws Exception {
        Method method = Mixed.class.getMethod("reflected");
        LongUnaryOperator lambda = x -> dispatch(x);
        round(method, lambda);
        System.out.println(System.getProperty("java.version"));
        long rounds = arguments.length > 0 ? Long.parseLong(arguments[0]) : Long.MAX_VALUE;
        while (rounds-- > 0)
            round(method, lambda);
    }
}
