package demo;

import java.net.URL;
import java.net.URLClassLoader;
import java.util.function.LongUnaryOperator;

/**
 * Loads, compiles and unloads two classes of the same shape in turn, so that each takes the other's
 * addresses. Left is only ever called from viaLeft, and Rite from viaRite.
 */
public class Churn {
    static volatile long sink;
    static volatile Object kept;

    public static class Left implements LongUnaryOperator {
        static long left(long x) { return x * x + 1; }

        public long applyAsLong(long x) {
            for (int i = 0; i < 200; i++)
                x = left(x);
            return x;
        }
    }

    public static class Rite implements LongUnaryOperator {
        static long rite(long x) { return x * x + 2; }

        public long applyAsLong(long x) {
            for (int i = 0; i < 200; i++)
                x = rite(x);
            return x;
        }
    }

    static LongUnaryOperator load(String name) throws Exception {
        URL[] path = {Churn.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(path, null)) {
            return (LongUnaryOperator) loader.loadClass(name).getConstructor().newInstance();
        }
    }

    static void viaLeft(LongUnaryOperator operator) {
        for (int i = 0; i < 20000; i++) {
            sink = operator.applyAsLong(sink);
            kept = new Object[] {new byte[200]};
        }
    }

    static void viaRite(LongUnaryOperator operator) {
        for (int i = 0; i < 20000; i++) {
            sink = operator.applyAsLong(sink);
            kept = new Object[] {new byte[200]};
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        while (true) {
            viaLeft(load("demo.Churn$Left"));
            System.gc();
            viaRite(load("demo.Churn$Rite"));
            System.gc();
        }
    }
}
