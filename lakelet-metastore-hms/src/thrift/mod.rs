//! One connection to one server, in Thrift's binary protocol.
//!
//! The messages are `hive_metastore`'s, but its client is not used: that one allocates whatever
//! size a reply declares, and cannot say whether a failed request was sent.

pub(crate) mod calls;
mod connector;
mod miss;
mod reader;
mod sasl;
pub(crate) mod verbatim;
mod web;

use std::io;

use hive_metastore::MetaException;
use lakelet_core::Error;
use pilota::BytesMut;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, ApplicationExceptionKind, Message, TAsyncInputProtocol,
    TMessageIdentifier, TMessageType, TOutputProtocol, ThriftException,
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use self::calls::{Call, Exception, Thrown};
pub(crate) use self::connector::Connector;
pub(crate) use self::miss::Miss;
use self::reader::{Reader, malformed};
use self::sasl::SaslSocket;
use self::web::WebLink;
use crate::options::Transport;

/// A server's well-formed answer.
pub(crate) type Answer<C> = Result<<C as Call>::Reply, Exception>;

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// With or without TLS.
type Socket = Box<dyn Duplex>;

enum Link {
    Plain(Reader<Socket>, Transport),
    Sasl(SaslSocket),
    Web(WebLink),
}

pub(crate) struct Connection {
    link: Link,
    sequence_number: i32,
}

impl Connection {
    fn over(link: Link) -> Self {
        Self {
            link,
            sequence_number: 0,
        }
    }

    /// Sends a call and reads its answer. After an error the connection is of no further use.
    pub(crate) async fn exchange<C: Call>(&mut self, call: &C) -> Result<Answer<C>, Miss> {
        self.sequence_number = self.sequence_number.wrapping_add(1);
        let number = self.sequence_number;
        let mut message = BytesMut::new();
        let header = TMessageIdentifier::new(C::METHOD.into(), TMessageType::Call, number);
        TBinaryProtocol::new(&mut message, false).write_message_begin(&header)?;
        call.write_arguments(&mut message)?;

        Ok(match &mut self.link {
            Link::Plain(reader, transport) => {
                if *transport == Transport::Framed {
                    message = with_length(&message)?.as_slice().into();
                }
                reader.source().write_all(&message).await?;
                reader.source().flush().await?;
                if number == 1 {
                    refuse_other_protocols(reader.peek_start().await.map_err(miss::of_handshake)?)?;
                }
                read_answer::<C, _>(reader, *transport, number).await?
            }
            Link::Sasl(socket) => {
                socket.send(&message).await?;
                read_answer::<C, _>(
                    &mut Reader::new(socket.messages()),
                    Transport::Buffered,
                    number,
                )
                .await?
            }
            Link::Web(link) => {
                let answer = link.exchange(message.freeze()).await?;
                read_answer::<C, _>(
                    &mut Reader::new(answer.as_ref()),
                    Transport::Buffered,
                    number,
                )
                .await?
            }
        })
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

fn with_length(message: &[u8]) -> io::Result<Vec<u8>> {
    let length = i32::try_from(message.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes(), message].concat())
}

/// A server that wants another protocol often objects in that one.
fn refuse_other_protocols(start: [u8; 4]) -> Result<(), Miss> {
    const TLS_ALERT: u8 = 21;
    let (wanted, help) = match start {
        [sasl::BAD | sasl::ERROR, 0, 0, _] => (
            "SASL",
            "set the catalog's `kerberos_principal`, such as hive/_HOST@EXAMPLE.COM",
        ),
        [TLS_ALERT, 3, ..] => ("TLS", "set the catalog's `tls = true`"),
        [b'H', b'T', b'T', b'P'] => ("HTTP", "give it a `uri` like https://host:port/metastore"),
        _ => return Ok(()),
    };
    Err(Miss::Rejected(
        Error::config(format!("it wants {wanted}")).with_help(help),
    ))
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
