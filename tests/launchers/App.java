import java.io.File;
import java.net.ServerSocket;
import java.net.Socket;

/** Works for a second in its shutdown hook. With the argument "port" it serves one request. */
public class App {
    private static volatile Socket client;

    public static void main(String[] arguments) throws Exception {
        ServerSocket server = arguments.length > 0 ? new ServerSocket(8080) : new ServerSocket();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> drain(server)));
        new File("ready").createNewFile();
        if (server.isBound()) {
            client = server.accept();
            client.getInputStream().read(new byte[100]);
            new File("began").createNewFile();
        }
        Thread.sleep(Long.MAX_VALUE);
    }

    private static void drain(ServerSocket server) {
        try {
            System.out.println("signalled " + System.currentTimeMillis());
            server.close();
            Thread.sleep(1000);
            if (client != null) {
                client.getOutputStream().write("answer".getBytes());
            }
            System.out.println("finished\nlast line");
        } catch (Exception error) {
            error.printStackTrace();
        }
    }
}
