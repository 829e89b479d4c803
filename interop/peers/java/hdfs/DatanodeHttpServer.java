package org.apache.hadoop.hdfs.server.datanode.web;

import java.io.Closeable;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;

/** Shadows the DataNode's web server with nothing: Trino's Hadoop jar has no Jetty. */
public class DatanodeHttpServer implements Closeable {
  public DatanodeHttpServer(Configuration settings, DataNode node, ServerSocketChannel channel) {}

  public InetSocketAddress getHttpAddress() { return null; }
  public InetSocketAddress getHttpsAddress() { return null; }
  public void start() {}
  public void close() {}
}
