import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** Drains as apps did before Boot 2.3, in a hook of its own. It serves one request, and runs on Java 8. */
public class Plain {
    private static final CountDownLatch STOPPING = new CountDownLatch(1);
    private static final CountDownLatch ANSWERED = new CountDownLatch(1);

    public static void main(String[] arguments) throws Exception {
        List<String> words = Arrays.asList(arguments);
        ServerSocket server = new ServerSocket(Integer.getInteger("server.port"), 50, InetAddress.getLoopbackAddress());
        Runtime.getRuntime().addShutdownHook(new Thread(Plain::drain, "drainer"));
        System.out.println("plain ready");
        if (words.contains("exit")) {
            System.exit(0);
        }
        try (Socket client = server.accept()) {
            client.getInputStream().read(new byte[1024]);
            System.out.println("request began");
            STOPPING.await();
            Thread.sleep(300);
            client.getOutputStream().write("HTTP/1.0 200 OK\r\n\r\n".getBytes());
        }
        ANSWERED.countDown();
    }

    /** With no request to answer, this hangs. */
    private static void drain() {
        STOPPING.countDown();
        try {
            ANSWERED.await();
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
        System.out.println("hook finished");
    }
}
