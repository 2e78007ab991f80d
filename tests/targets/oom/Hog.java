import java.util.ArrayList;
import java.util.List;

/** Fills a heap that is larger than its container. */
public class Hog {
    public static void main(String[] arguments) throws InterruptedException {
        List<long[]> kept = new ArrayList<>();
        while (true) {
            kept.add(new long[1 << 16]);
            Thread.sleep(1);
        }
    }
}
