package shop;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.CyclicBarrier;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** The usual reasons for a slow shutdown. */
@RestController
@EnableScheduling
@ConditionalOnProperty("trouble")
public class Troubles {
    private final HikariDataSource pool = new HikariDataSource();
    private final Object[] accounts = {new Object(), new Object()};
    private final CyclicBarrier bothLocked = new CyclicBarrier(2);
    private Object[] ballast;

    Troubles() {
        pool.setJdbcUrl("jdbc:postgresql://127.0.0.1/postgres?user=nobody");
        pool.setConnectionTimeout(600_000);
        pool.setValidationTimeout(600_000);
    }

    @GetMapping("/stock")
    String stock() throws SQLException {
        System.out.println("request began");
        try (Connection connection = pool.getConnection()) {
            return "rows: " + connection.createStatement().execute("select 1");
        }
    }

    @GetMapping("/transfer")
    String transfer(@RequestParam("from") int from) throws Exception {
        synchronized (accounts[from]) {
            System.out.println("request began");
            bothLocked.await();
            synchronized (accounts[1 - from]) {
                return "done";
            }
        }
    }

    @GetMapping("/leak")
    void leak() {
        byte[] full = "heap is full\n".getBytes();
        for (int size = 1 << 16; size > 0; size /= 2) {
            try {
                while (true) {
                    Object[] more = new Object[size];
                    more[0] = ballast;
                    ballast = more;
                }
            } catch (OutOfMemoryError error) {
                // Go on with smaller pieces.
            }
        }
        System.out.write(full, 0, full.length);
    }

    @Scheduled(fixedDelay = 600_000)
    void sendInvoices() throws InterruptedException {
        if ("job".equals(System.getenv("TROUBLE"))) {
            Thread.sleep(600_000);
        }
    }
}
