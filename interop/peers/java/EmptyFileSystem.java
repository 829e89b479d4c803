import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/** Every path is an empty folder, so the metastore accepts locations in stores that it cannot reach. */
public class EmptyFileSystem extends FileSystem {
  private URI uri;

  @Override public void initialize(URI name, Configuration settings) throws IOException {
    super.initialize(name, settings);
    setConf(settings);
    uri = URI.create(name.getScheme() + "://" + name.getAuthority());
  }

  @Override public FileStatus getFileStatus(Path path) {
    FsPermission open = new FsPermission((short) 0777);
    return new FileStatus(0, true, 1, 0, 0, 0, open, "nobody", "nobody", path);
  }

  @Override public URI getUri() { return uri; }
  @Override public FileStatus[] listStatus(Path path) { return new FileStatus[0]; }
  @Override public boolean mkdirs(Path path, FsPermission permission) { return true; }
  @Override public boolean delete(Path path, boolean recursive) { return true; }
  @Override public boolean rename(Path from, Path to) { return false; }
  @Override public Path getWorkingDirectory() { return new Path(uri + "/"); }
  @Override public void setWorkingDirectory(Path path) {}

  @Override public FSDataInputStream open(Path path, int buffer) throws IOException {
    throw noFiles(path);
  }

  @Override public FSDataOutputStream append(Path path, int buffer, Progressable progress)
      throws IOException {
    throw noFiles(path);
  }

  @Override public FSDataOutputStream create(Path path, FsPermission permission, boolean overwrite,
      int buffer, short replication, long block, Progressable progress) throws IOException {
    throw noFiles(path);
  }

  private static IOException noFiles(Path path) {
    return new IOException("the metastore has no client for " + path);
  }
}
