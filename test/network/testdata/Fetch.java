import java.net.*;
import java.net.http.*;
import java.util.concurrent.*;

/** Gets a page and a WebSocket echo from a host. Java reads no proxy variable, so this does. */
public class Fetch {
    public static void main(String[] args) throws Exception {
        fetch(HttpClient.newBuilder().build(), args[0]);
        if (System.getenv("HTTP_PROXY") != null) {
            URI proxy = URI.create(System.getenv("HTTP_PROXY"));
            ProxySelector selector = ProxySelector.of(new InetSocketAddress(proxy.getHost(), proxy.getPort()));
            fetch(HttpClient.newBuilder().proxy(selector).build(), args[0]);
        }
        Runtime.getRuntime().halt(0);
    }

    static void fetch(HttpClient client, String host) throws Exception {
        for (String secure : new String[] {"", "s"}) {
            HttpRequest request = HttpRequest.newBuilder(URI.create("http" + secure + "://" + host + "/")).build();
            System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());

            CompletableFuture<String> echo = new CompletableFuture<>();
            WebSocket.Listener listener = new WebSocket.Listener() {
                public CompletionStage<?> onText(WebSocket socket, CharSequence text, boolean last) {
                    echo.complete(text.toString());
                    return null;
                }
            };
            client.newWebSocketBuilder().buildAsync(URI.create("ws" + secure + "://" + host + "/echo"), listener)
                .get().sendText("echo", true);
            System.out.println(echo.get());
        }
    }
}
