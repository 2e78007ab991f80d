package demo;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Reads the clock, 50 calls deep, for as many seconds as each line of input says. It answers with the
 * share of that time that went in gaps of 1 to 500 microseconds: what was taken from it, less the
 * rare long stalls of a virtual machine.
 */
public class Gaps {
    static double watch(long nanoseconds) {
        long began = System.nanoTime(), last = began, lost = 0;
        while (last - began < nanoseconds) {
            long now = System.nanoTime();
            lost += now - last > 1_000 && now - last < 500_000 ? now - last : 0;
            last = now;
        }
        return (double) lost / nanoseconds;
    }

    static double descend(int depth, long nanoseconds) {
        return depth == 0 ? watch(nanoseconds) : descend(depth - 1, nanoseconds);
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 2000; i++)
            descend(50, 200_000);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; )
            System.out.println(descend(50, (long) (Double.parseDouble(line) * 1e9)));
    }
}
