//! One connection to one server, in Thrift's binary protocol.
//!
//! The messages are `hive_metastore`'s, but its client is not used: that one allocates whatever
//! size a reply declares, and cannot say whether a failed request was sent.

pub(crate) mod calls;
mod reader;
pub(crate) mod verbatim;

use std::io;

use hive_metastore::MetaException;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, ApplicationExceptionKind, Message, TAsyncInputProtocol,
    TMessageIdentifier, TMessageType, TOutputProtocol, ThriftException,
};
use pilota::{BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::TcpStream;

use self::calls::{Call, Exception, Thrown};
use self::reader::{Reader, malformed};
use crate::address::Address;

/// How messages are delimited. It must be the server's choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Buffered,
    /// Each message comes after its length.
    Framed,
}

/// A server's well-formed answer.
pub(crate) type Answer<C> = Result<<C as Call>::Reply, Exception>;

#[derive(Debug)]
pub(crate) struct Connection {
    reader: Reader<TcpStream>,
    transport: Transport,
    sequence_number: i32,
}

impl Connection {
    pub(crate) async fn open(address: &Address, transport: Transport) -> io::Result<Self> {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            reader: Reader::new(stream),
            transport,
            sequence_number: 0,
        })
    }

    /// Sends a call and reads its answer. After an error the connection is of no further use.
    pub(crate) async fn exchange<C: Call>(
        &mut self,
        call: &C,
    ) -> Result<Answer<C>, ThriftException> {
        self.sequence_number = self.sequence_number.wrapping_add(1);
        let request = self.encode(call)?;
        self.reader.source().write_all(&request).await?;
        read_answer::<C, _>(&mut self.reader, self.transport, self.sequence_number).await
    }

    fn encode<C: Call>(&self, call: &C) -> Result<BytesMut, ThriftException> {
        let mut message = BytesMut::new();
        let mut protocol = TBinaryProtocol::new(&mut message, false);
        let method = C::METHOD.into();
        let header = TMessageIdentifier::new(method, TMessageType::Call, self.sequence_number);
        protocol.write_message_begin(&header)?;
        call.write_arguments(&mut message)?;
        if self.transport == Transport::Buffered {
            return Ok(message);
        }
        let mut frame = BytesMut::new();
        frame.put_i32(i32::try_from(message.len()).map_err(io::Error::other)?);
        frame.put(message);
        Ok(frame)
    }
}

async fn read_answer<C: Call, S: AsyncRead + Unpin + Send>(
    reader: &mut Reader<S>,
    transport: Transport,
    sequence_number: i32,
) -> Result<Answer<C>, ThriftException> {
    // A message shows its own end, so the length before it is not needed.
    if transport == Transport::Framed {
        reader.read_i32().await?;
    }
    let header = reader.read_message_begin().await?;
    if header.name != C::METHOD || header.sequence_number != sequence_number {
        return Err(malformed("it answers another request"));
    }
    match header.message_type {
        TMessageType::Reply => read_result::<C, S>(reader).await,
        TMessageType::Exception => {
            let exception = ApplicationException::decode_async(reader).await?;
            let thrown = match exception.kind() {
                ApplicationExceptionKind::UNKNOWN_METHOD => Thrown::UnknownMethod,
                _ => Thrown::Other,
            };
            let message = exception.message().to_string();
            Ok(Err(Exception { thrown, message }))
        }
        _ => Err(malformed("it is a request")),
    }
}

/// A result's field 0 is the reply, and any other is an exception. The generated code would skip
/// one that only a newer server declares, and so take a failed write for a success.
async fn read_result<C: Call, S: AsyncRead + Unpin + Send>(
    reader: &mut Reader<S>,
) -> Result<Answer<C>, ThriftException> {
    let Some(field) = reader.peek_field_id().await?.filter(|id| *id != 0) else {
        return C::read_reply(reader).await.map(Ok);
    };
    reader.read_field_begin().await?;
    // All of Hive's exceptions have this one's shape.
    let MetaException { message } = MetaException::decode_async(reader).await?;
    if reader.peek_field_id().await?.is_some() {
        return Err(malformed("it has several results"));
    }
    reader.read_field_begin().await?;
    let declared = C::THROWS.iter().find(|(id, _)| *id == field);
    Ok(Err(Exception {
        thrown: declared.map_or(Thrown::Other, |(_, thrown)| *thrown),
        message: message.as_deref().unwrap_or("no reason given").to_owned(),
    }))
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use hive_metastore::{
        FieldSchema, Partition, StorageDescriptor,
        ThriftHiveMetastoreGetPartitionsByNamesResultSend as Partitions,
    };
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::calls::GetPartitionsByNames;
    use super::*;

    fn partitions() -> Vec<Partition> {
        let partition = Partition {
            values: Some(vec!["é".into()]),
            parameters: Some([("k".into(), "v".into())].into()),
            sd: Some(StorageDescriptor {
                cols: Some(vec![FieldSchema::default()]),
                ..Default::default()
            }),
            ..Default::default()
        };
        vec![partition; 2]
    }

    fn reply() -> Vec<u8> {
        let mut message = BytesMut::new();
        let mut protocol = TBinaryProtocol::new(&mut message, false);
        let name = GetPartitionsByNames::METHOD.into();
        let header = TMessageIdentifier::new(name, TMessageType::Reply, 1);
        protocol.write_message_begin(&header).unwrap();
        Partitions::Ok(partitions()).encode(&mut protocol).unwrap();
        message.to_vec()
    }

    fn read(bytes: &[u8]) -> Option<Vec<Partition>> {
        let mut reader = Reader::new(bytes);
        let answer = read_answer::<GetPartitionsByNames, _>(&mut reader, Transport::Buffered, 1);
        block_on(answer).ok()?.ok()
    }

    #[test]
    fn only_a_whole_reply_is_read() {
        let reply = reply();
        assert_eq!(read(&reply), Some(partitions()));
        for length in 0..reply.len() {
            assert_eq!(read(&reply[..length]), None);
        }
    }

    proptest! {
        #[test]
        fn a_damaged_reply_gives_no_more_room_than_it_has_bytes(
            damage in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        ) {
            let mut reply = reply();
            for (place, byte) in damage {
                *place.get_mut(&mut reply) = byte;
            }
            prop_assert!(read(&reply).is_none_or(|read| read.capacity() <= reply.len()));
        }
    }
}
