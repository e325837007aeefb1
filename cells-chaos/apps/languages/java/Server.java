import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

public class Server {
    public static void main(String[] arguments) throws Exception {
        var items = new ConcurrentLinkedQueue<String>();
        var timers = Executors.newSingleThreadScheduledExecutor();
        var server = HttpServer.create(new InetSocketAddress(9000), 0);
        server.setExecutor(Executors.newCachedThreadPool());
        server.createContext("/", exchange -> {
            var item = exchange.getRequestURI().getPath().substring(1);
            if (exchange.getRequestMethod().equals("POST")) timers.schedule(() -> items.add(item), 20, TimeUnit.SECONDS);
            exchange.getResponseHeaders().set("Access-Control-Allow-Origin", "*");
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write(String.join(" ", items).getBytes());
            exchange.close();
        });
        server.start();
    }
}
