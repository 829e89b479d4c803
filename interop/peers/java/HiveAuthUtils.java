package org.apache.hadoop.hive.common.auth;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.apache.thrift.transport.TServerSocket;
import org.apache.thrift.transport.TTransportException;

/** Shadows Hive's class of this name to listen on loopback only, for which 2.3 has no setting. */
public class HiveAuthUtils {
  public static TServerSocket getServerSocket(String host, int port) throws TTransportException {
    return new TServerSocket(new InetSocketAddress(InetAddress.getLoopbackAddress(), port));
  }
}
