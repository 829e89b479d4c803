import com.amazonaws.auth.AWSStaticCredentialsProvider;
import com.amazonaws.auth.BasicAWSCredentials;
import com.amazonaws.client.builder.AwsClientBuilder.EndpointConfiguration;
import com.amazonaws.services.s3.AmazonS3;
import com.amazonaws.services.s3.AmazonS3ClientBuilder;
import com.amazonaws.services.s3.model.*;
import java.io.*;
import java.util.*;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.fs.*;
import org.apache.paimon.options.Options;

/**
 * Lets Java Paimon reach the bucket `lake`, since its own S3 plugin is in no package that we can
 * install. As in that plugin, a rename is a check, a copy and a delete, and is not atomic.
 */
public class S3Files implements FileIO, FileIOLoader {
  static final String BUCKET = "lake";
  static AmazonS3 s3;

  record Status(Path getPath, long getLen, boolean isDir, long getModificationTime)
      implements FileStatus {}

  public String getScheme() { return "s3"; }
  public FileIO load(Path path) { return this; }
  public boolean isObjectStore() { return true; }
  public boolean mkdirs(Path path) { return true; }

  public void configure(CatalogContext context) {
    Options options = context.options();
    var keys = new BasicAWSCredentials(options.get("s3.access-key"), options.get("s3.secret-key"));
    s3 = AmazonS3ClientBuilder.standard()
        .withEndpointConfiguration(new EndpointConfiguration(options.get("s3.endpoint"), "us-east-1"))
        .withCredentials(new AWSStaticCredentialsProvider(keys))
        .enablePathStyleAccess()
        .build();
  }

  public boolean exists(Path path) {
    return s3.doesObjectExist(BUCKET, key(path)) || listStatus(path).length > 0;
  }

  public FileStatus getFileStatus(Path path) throws IOException {
    if (s3.doesObjectExist(BUCKET, key(path))) {
      ObjectMetadata file = s3.getObjectMetadata(BUCKET, key(path));
      return new Status(path, file.getContentLength(), false, file.getLastModified().getTime());
    }
    if (!exists(path)) throw new FileNotFoundException(path.toString());
    return new Status(path, 0, true, 0);
  }

  public FileStatus[] listStatus(Path folder) {
    ObjectListing page = s3.listObjects(new ListObjectsRequest(BUCKET, key(folder) + "/", null, "/", null));
    if (page.isTruncated()) throw new IllegalStateException("too many files in " + folder);
    List<FileStatus> found = new ArrayList<>();
    page.getCommonPrefixes().forEach(key -> found.add(new Status(path(key), 0, true, 0)));
    for (S3ObjectSummary file : page.getObjectSummaries()) {
      found.add(new Status(path(file.getKey()), file.getSize(), false, file.getLastModified().getTime()));
    }
    return found.toArray(FileStatus[]::new);
  }

  public boolean delete(Path file, boolean isRecursive) {
    s3.deleteObject(BUCKET, key(file));
    return true;
  }

  public boolean rename(Path from, Path to) {
    if (exists(to)) return false;
    s3.copyObject(BUCKET, key(from), BUCKET, key(to));
    return delete(from, false);
  }

  public SeekableInputStream newInputStream(Path file) throws IOException {
    getFileStatus(file);
    byte[] bytes;
    try (S3Object object = s3.getObject(BUCKET, key(file))) {
      bytes = object.getObjectContent().readAllBytes();
    }
    return new SeekableInputStream() {
      ByteArrayInputStream rest = new ByteArrayInputStream(bytes);
      public void seek(long position) { rest.reset(); rest.skip(position); }
      public long getPos() { return bytes.length - rest.available(); }
      public int read() { return rest.read(); }
      public int read(byte[] into, int start, int length) { return rest.read(into, start, length); }
      public void close() {}
    };
  }

  public PositionOutputStream newOutputStream(Path file, boolean overwrites) {
    return new PositionOutputStream() {
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      public long getPos() { return bytes.size(); }
      public void write(int one) { bytes.write(one); }
      public void write(byte[] from) { bytes.writeBytes(from); }
      public void write(byte[] from, int start, int length) { bytes.write(from, start, length); }
      public void flush() {}
      public void close() {
        ObjectMetadata size = new ObjectMetadata();
        size.setContentLength(bytes.size());
        s3.putObject(BUCKET, key(file), new ByteArrayInputStream(bytes.toByteArray()), size);
      }
    };
  }

  static String key(Path path) { return path.toUri().getPath().substring(1); }
  static Path path(String key) { return new Path("s3://" + BUCKET + "/" + key); }
}
