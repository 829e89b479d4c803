import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;

/** Creates the lock tables, which the metastore does not do itself, then runs the stock server. */
public class Metastore {
  public static void main(String[] args) throws Throwable {
    if (!Boolean.getBoolean("database.exists")) {
      TxnDbUtil.prepDb(new HiveConf());
    }
    HiveMetaStore.main(args);
  }
}
