import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Drains as apps did before Boot 2.3, in a hook of its own. It serves one request, and runs on Java 8. */
public class Plain {
    private static final CountDownLatch STOPPING = new CountDownLatch(1);
    private static final CountDownLatch ANSWERED = new CountDownLatch(1);
    private static final CountDownLatch AUDITING = new CountDownLatch(1);
    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static Object[] ballast;

    public static void main(String[] arguments) throws Exception {
        List<String> words = Arrays.asList(arguments);
        ServerSocket server = new ServerSocket(Integer.getInteger("server.port"), 50, InetAddress.getLoopbackAddress());
        Runtime.getRuntime().addShutdownHook(new Thread(Plain::drain, "drainer"));
        if (words.contains("monitor") || words.contains("lock")) {
            new Thread(() -> audit(words.contains("lock")), "auditor").start();
            AUDITING.await();
        }
        startIdleThreads(words.contains("slow") ? 200 : 0);
        if (words.contains("exhaust")) {
            exhaustHeap();
        }
        System.out.println("plain ready");
        if (words.contains("exit")) {
            System.exit(0);
        }
        try (Socket client = server.accept()) {
            client.getInputStream().read(new byte[1024]);
            System.out.println("request began");
            STOPPING.await();
            startIdleThreads(words.contains("crowded") ? 200 : 0);
            work(words.contains("slow") || words.contains("crowded") ? 6500 : 300);
            client.getOutputStream().write("HTTP/1.0 200 OK\r\n\r\n".getBytes());
        }
        ANSWERED.countDown();
    }

    /** Starts this many, or as many as it may. */
    private static void startIdleThreads(int count) {
        try {
            for (; count > 0; count--) {
                Thread idle = new Thread(() -> LockSupport.parkNanos(Long.MAX_VALUE));
                idle.setDaemon(true);
                idle.start();
            }
        } catch (OutOfMemoryError atLimit) {
            System.out.println("at the limit");
        }
    }

    /** Works for this long, and tells for how long the JVM paused it at most. */
    private static void work(long milliseconds) throws InterruptedException {
        long began = System.nanoTime(), last = began, longest = 0;
        while (last - began < milliseconds * 1_000_000) {
            Thread.sleep(1);
            long now = System.nanoTime();
            longest = Math.max(longest, now - last);
            last = now;
        }
        System.out.println("longest pause " + longest / 1000 + " us");
    }

    /** Takes what the hook needs, and never lets go. */
    private static void audit(boolean takesLock) {
        synchronized (takesLock ? new Object() : MONITOR) {
            LOCK.lock();
            AUDITING.countDown();
            while (true) {
                LockSupport.park();
            }
        }
    }

    /** Fills the heap for good, and says that it is ready without allocating. */
    private static void exhaustHeap() {
        byte[] ready = "plain ready\n".getBytes();
        System.out.write(ready, 0, 0);
        LockSupport.parkNanos(1);
        for (int size = 1 << 16; size > 0; size /= 2) {
            try {
                while (true) {
                    Object[] more = new Object[size];
                    more[0] = ballast;
                    ballast = more;
                }
            } catch (OutOfMemoryError full) {
                // Go on with smaller pieces.
            }
        }
        System.out.write(ready, 0, ready.length);
        while (true) {
            LockSupport.park();
        }
    }

    /** With no request to answer, this hangs. */
    private static void drain() {
        synchronized (MONITOR) {
            LOCK.lock();
        }
        STOPPING.countDown();
        try {
            ANSWERED.await();
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
        System.out.println("hook finished");
    }
}
