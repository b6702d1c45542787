package shop;

import jakarta.annotation.PreDestroy;
import java.io.File;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@SpringBootApplication
@RestController
public class App {
    @Value("${hang:false}")
    private boolean hangs;

    public static void main(String[] arguments) {
        SpringApplication.run(App.class, arguments);
    }

    @GetMapping("/")
    String home() {
        return "up";
    }

    /** In flight until the test makes the file "release" in the working folder. */
    @GetMapping("/slow")
    CompletableFuture<String> slow() {
        System.out.println("request began");
        return CompletableFuture.supplyAsync(() -> {
            while (!new File("release").exists()) {
                pause(20);
            }
            return "done";
        }, task -> new Thread(task).start());
    }

    @PreDestroy
    void closeLedger() throws InterruptedException {
        if (hangs) {
            awaitAuditor();
        }
        pause(300);
        System.out.println("hook finished");
    }

    private void awaitAuditor() throws InterruptedException {
        new CountDownLatch(1).await();
    }

    private static void pause(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }
}
