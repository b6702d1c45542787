package shop;

import jakarta.annotation.PostConstruct;
import jakarta.annotation.PreDestroy;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.ApplicationPidFileWriter;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Each wait lasts until the test makes a file in the working folder. */
@SpringBootApplication
@RestController
public class App {
    /** "start" or "destroy": the step that waits for the file "go". */
    @Value("${hold:}")
    private String hold;

    private final ReentrantLock ledger = new ReentrantLock();

    public static void main(String[] arguments) {
        SpringApplication application = new SpringApplication(App.class);
        if (System.getenv("PIDFILE") != null) {
            application.addListeners(new ApplicationPidFileWriter());
        }
        application.run(arguments);
    }

    @GetMapping("/")
    String home() {
        return "up";
    }

    /** Waits on a thread of its own. */
    @GetMapping("/slow")
    CompletableFuture<String> slow() {
        System.out.println("request began");
        return CompletableFuture.supplyAsync(() -> awaitFile("release"), task -> new Thread(task).start());
    }

    /** Waits on the server's thread, one request at a time. */
    @GetMapping("/ledger")
    String book() {
        System.out.println("request began");
        ledger.lock();
        try {
            return awaitFile("release");
        } finally {
            ledger.unlock();
        }
    }

    @GetMapping("/orders")
    String orders() throws IOException {
        System.out.println("request began");
        return askDatabase();
    }

    /** The database takes connections, and never answers. */
    private static String askDatabase() throws IOException {
        try (ServerSocket database = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket connection = new Socket(database.getInetAddress(), database.getLocalPort())) {
            return "rows: " + connection.getInputStream().read();
        }
    }

    @PostConstruct
    void openLedger() {
        if (hold.equals("start")) {
            System.out.println("holding");
            awaitFile("go");
        }
    }

    @PreDestroy
    void closeLedger() {
        if (hold.equals("destroy")) {
            System.out.println("holding");
            awaitFile("go");
        }
        pause(300);
        System.out.println("hook finished");
    }

    private static String awaitFile(String name) {
        while (!new File(name).exists()) {
            pause(20);
        }
        return "done";
    }

    private static void pause(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }
}
