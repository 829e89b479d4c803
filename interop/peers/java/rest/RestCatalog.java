import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.IOException;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.*;
import org.apache.iceberg.Files;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.inmemory.InMemoryCatalog;
import org.apache.iceberg.io.*;
import org.apache.iceberg.rest.*;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.PropertyAccessor;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.*;

/**
 * Serves Iceberg's own `CatalogHandlers`, with no login, at `/WAREHOUSE/namespaces`. Each warehouse
 * is a catalog of its own. `rest_catalog.py` stands before it.
 */
public class RestCatalog {
  static final String PAGE_SIZE = "2";
  static final ObjectMapper JSON = new ObjectMapper();
  static final Map<String, InMemoryCatalog> CATALOGS = new HashMap<>();

  public static void main(String[] arguments) throws IOException {
    JSON.setVisibility(PropertyAccessor.FIELD, Visibility.ANY);
    JSON.configure(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, false);
    JSON.setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE);
    RESTSerializers.registerAll(JSON);
    System.setProperty("sun.net.httpserver.nodelay", "true");
    int port = Integer.parseInt(arguments[0]);
    HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 64);
    server.createContext("/", RestCatalog::answer);
    server.start();
  }

  static void answer(HttpExchange exchange) throws IOException {
    int status = 200;
    Object reply;
    try {
      reply = new Call(exchange).run();
    } catch (Exception failure) {
      String type = failure.getClass().getSimpleName();
      status = statusOf(type);
      reply = Map.of("error", Map.of("message", "" + failure.getMessage(), "type", type, "code", status));
    }
    byte[] body = JSON.writeValueAsBytes(reply);
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  static int statusOf(String exception) {
    return switch (exception) {
      case "AlreadyExistsException", "CommitFailedException", "NamespaceNotEmptyException" -> 409;
      case "IllegalArgumentException", "ValidationException", "JsonMappingException" -> 400;
      case "UnsupportedOperationException" -> 406;
      default -> exception.startsWith("NoSuch") ? 404 : 500;
    };
  }

  static InMemoryCatalog open(String warehouse) {
    InMemoryCatalog catalog = new InMemoryCatalog();
    catalog.initialize("test", Map.of("warehouse", warehouse));
    try {
      Field files = InMemoryCatalog.class.getDeclaredField("io");
      files.setAccessible(true);
      files.set(catalog, new DiskFiles());
    } catch (ReflectiveOperationException failure) {
      throw new IllegalStateException(failure);
    }
    return catalog;
  }

  record Call(HttpExchange exchange) {
    Object run() throws IOException {
      String[] path = exchange.getRequestURI().getRawPath().substring(1).split("/");
      InMemoryCatalog catalog = CATALOGS.computeIfAbsent(decoded(path[0]), RestCatalog::open);
      Namespace namespace = namespace(path.length > 2 ? decoded(path[2]) : "");
      TableIdentifier table = path.length > 4 ? TableIdentifier.of(namespace, decoded(path[4])) : null;
      String route = path[1] + (path.length > 2 ? "/*" : "") + (path.length > 3 ? "/" + path[3] : "");
      String page = parameter("pageToken");
      switch (exchange.getRequestMethod() + " " + route + (table == null ? "" : "/*")) {
        case "GET namespaces":
          return CatalogHandlers.listNamespaces(catalog, namespace(parameter("parent")), page, PAGE_SIZE);
        case "POST namespaces":
          return CatalogHandlers.createNamespace(catalog, body(CreateNamespaceRequest.class));
        case "GET namespaces/*":
          return CatalogHandlers.loadNamespace(catalog, namespace);
        case "DELETE namespaces/*":
          CatalogHandlers.dropNamespace(catalog, namespace);
          return Map.of();
        case "GET namespaces/*/tables":
          return CatalogHandlers.listTables(catalog, namespace, page, PAGE_SIZE);
        case "POST namespaces/*/tables":
          CreateTableRequest request = body(CreateTableRequest.class);
          return request.stageCreate()
              ? CatalogHandlers.stageTableCreate(catalog, namespace, request)
              : CatalogHandlers.createTable(catalog, namespace, request);
        case "POST namespaces/*/register":
          return CatalogHandlers.registerTable(catalog, namespace, body(RegisterTableRequest.class));
        case "GET namespaces/*/tables/*":
          return CatalogHandlers.loadTable(catalog, table);
        case "POST namespaces/*/tables/*":
          return CatalogHandlers.updateTable(catalog, table, body(UpdateTableRequest.class));
        case "DELETE namespaces/*/tables/*":
          if (parameter("purgeRequested").equalsIgnoreCase("true")) CatalogHandlers.purgeTable(catalog, table);
          else CatalogHandlers.dropTable(catalog, table);
          return Map.of();
        case "POST tables/*":
          CatalogHandlers.renameTable(catalog, body(RenameTableRequest.class));
          return Map.of();
        case "POST transactions/*":
          for (UpdateTableRequest change : body(CommitTransactionRequest.class).tableChanges()) {
            CatalogHandlers.updateTable(catalog, change.identifier(), change);
          }
          return Map.of();
        case "GET namespaces/*/views":
          return CatalogHandlers.listViews(catalog, namespace, page, PAGE_SIZE);
        case "POST namespaces/*/views":
          return CatalogHandlers.createView(catalog, namespace, body(CreateViewRequest.class));
        case "GET namespaces/*/views/*":
          return CatalogHandlers.loadView(catalog, table);
        case "POST namespaces/*/views/*":
          return CatalogHandlers.updateView(catalog, table, body(UpdateTableRequest.class));
        case "DELETE namespaces/*/views/*":
          CatalogHandlers.dropView(catalog, table);
          return Map.of();
        default:
          throw new UnsupportedOperationException(route);
      }
    }

    <T> T body(Class<T> type) throws IOException {
      return JSON.readValue(exchange.getRequestBody(), type);
    }

    String parameter(String name) {
      for (String pair : ("" + exchange.getRequestURI().getRawQuery()).split("&")) {
        if (pair.startsWith(name + "=")) return decoded(pair.substring(name.length() + 1));
      }
      return "";
    }

    static Namespace namespace(String levels) {
      return levels.isEmpty() ? Namespace.empty() : Namespace.of(levels.split("\u001f"));
    }

    static String decoded(String text) {
      return java.net.URLDecoder.decode(text, UTF_8);
    }
  }

  /** It has no client for stores, and keeps their files below the folder `remote`. */
  static class DiskFiles implements FileIO {
    static File file(String location) {
      return new File(location.replaceFirst("^file:", "").replaceFirst("^\\w+://", "remote/"));
    }

    public InputFile newInputFile(String location) {
      InputFile local = Files.localInput(file(location));
      return new InputFile() {
        public long getLength() { return local.getLength(); }
        public SeekableInputStream newStream() { return local.newStream(); }
        public String location() { return location; }
        public boolean exists() { return local.exists(); }
      };
    }

    public OutputFile newOutputFile(String location) {
      OutputFile local = Files.localOutput(file(location));
      return new OutputFile() {
        public PositionOutputStream create() { return local.create(); }
        public PositionOutputStream createOrOverwrite() { return local.createOrOverwrite(); }
        public String location() { return location; }
        public InputFile toInputFile() { return newInputFile(location); }
      };
    }

    public void deleteFile(String location) {
      file(location).delete();
    }
  }
}
