package org.apache.hadoop.hdfs.server.namenode;

import java.net.InetSocketAddress;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.aliasmap.InMemoryAliasMap;
import org.apache.hadoop.hdfs.server.namenode.startupprogress.StartupProgress;

/** Shadows the NameNode's web server with nothing: Trino's Hadoop jar has no Jetty. */
public class NameNodeHttpServer {
  private final InetSocketAddress address;

  NameNodeHttpServer(Configuration settings, NameNode node, InetSocketAddress address) {
    this.address = address;
  }

  void start() {}
  void stop() {}
  public void join() {}
  InetSocketAddress getHttpAddress() { return address; }
  InetSocketAddress getHttpsAddress() { return null; }
  void setFSImage(FSImage image) {}
  void setNameNodeAddress(InetSocketAddress address) {}
  void setStartupProgress(StartupProgress progress) {}
  void setAliasMap(InMemoryAliasMap map) {}
}
