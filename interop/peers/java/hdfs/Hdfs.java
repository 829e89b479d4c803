import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Runs a stock NameNode and DataNode in one JVM, and creates the file `ready` when both serve. */
public class Hdfs {
  public static void main(String[] args) throws Exception {
    Configuration settings = new HdfsConfiguration();
    DefaultMetricsSystem.setMiniClusterMode(true);
    NameNode.format(settings);
    NameNode nameNode = NameNode.createNameNode(new String[0], settings);
    DataNode dataNode = DataNode.createDataNode(new String[0], settings);
    while (!dataNode.isDatanodeFullyStarted() || nameNode.isInSafeMode()) {
      Thread.sleep(100);
    }
    new File("ready").createNewFile();
    nameNode.join();
  }
}
