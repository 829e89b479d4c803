//! Records that go back to the server byte for byte, but for the fields that we set.
//!
//! The generated structs are those of Hive 2.3. A newer server would take the fields that they leave
//! out for cleared.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{Message, TAsyncInputProtocol, TType, ThriftException};
use pilota::{BufMut, BytesMut};
use tokio::io::AsyncRead;

use super::calls::{Call, Thrown};
use super::reader::{Reader, malformed};

type Result<T> = std::result::Result<T, ThriftException>;

/// The field of a result that holds the reply.
pub(crate) const REPLY: i16 = 0;

/// A struct whose fields are left encoded.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawStruct(BTreeMap<i16, (TType, Vec<u8>)>);

impl RawStruct {
    pub(crate) async fn of(message: &impl Message) -> Result<Self> {
        let mut bytes = BytesMut::new();
        message.encode(&mut TBinaryProtocol::new(&mut bytes, false))?;
        Self::read(&mut Reader::new(bytes.as_ref())).await
    }

    /// The fields that a generated struct knows.
    pub(crate) async fn decoded<M: Message>(&self) -> Result<M> {
        M::decode_async(&mut Reader::new(self.encoded().as_slice())).await
    }

    pub(crate) async fn child(&self, id: i16) -> Result<Self> {
        Self::read(&mut self.field(id, TType::Struct)?).await
    }

    /// The structs of a list.
    pub(crate) async fn children(&self, id: i16) -> Result<Vec<Self>> {
        let mut reader = self.field(id, TType::List)?;
        let mut children = Vec::new();
        for _ in 0..reader.read_list_begin().await?.size {
            children.push(Self::read(&mut reader).await?);
        }
        Ok(children)
    }

    /// Takes over the fields that another has.
    pub(crate) fn overlay(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn set_text(&mut self, id: i16, text: &str) {
        let length = (text.len() as u32).to_be_bytes();
        self.0
            .insert(id, (TType::Binary, [&length, text.as_bytes()].concat()));
    }

    pub(crate) fn set_child(&mut self, id: i16, child: &Self) {
        self.0.insert(id, (TType::Struct, child.encoded()));
    }

    pub(crate) fn set_children(&mut self, id: i16, children: &[Self]) {
        let mut bytes = vec![TType::Struct as u8];
        bytes.put_u32(children.len() as u32);
        bytes.extend(children.iter().flat_map(Self::encoded));
        self.0.insert(id, (TType::List, bytes));
    }

    async fn read<S: AsyncRead + Unpin + Send>(reader: &mut Reader<S>) -> Result<Self> {
        let mut fields = BTreeMap::new();
        loop {
            let field = reader.read_field_begin().await?;
            if field.field_type == TType::Stop {
                return Ok(Self(fields));
            }
            let value = reader.read_encoded(field.field_type).await?;
            fields.insert(field.id.unwrap_or_default(), (field.field_type, value));
        }
    }

    fn field(&self, id: i16, expected: TType) -> Result<Reader<&[u8]>> {
        match self.0.get(&id) {
            Some((found, bytes)) if *found == expected => Ok(Reader::new(bytes.as_slice())),
            _ => Err(malformed("it lacks a field")),
        }
    }

    fn encoded(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (id, (field_type, value)) in &self.0 {
            bytes.put_u8(*field_type as u8);
            bytes.put_i16(*id);
            bytes.put_slice(value);
        }
        bytes.put_u8(TType::Stop as u8);
        bytes
    }
}

/// The call `C`, with its arguments and its whole result left encoded.
pub(crate) struct Verbatim<C> {
    pub(crate) arguments: RawStruct,
    call: PhantomData<C>,
}

impl<C: Call + Message> Verbatim<C> {
    pub(crate) async fn new(call: &C) -> Result<Self> {
        Ok(Self {
            arguments: RawStruct::of(call).await?,
            call: PhantomData,
        })
    }
}

impl<C: Call> Call for Verbatim<C> {
    const METHOD: &'static str = C::METHOD;
    const THROWS: &'static [(i16, Thrown)] = C::THROWS;
    type Reply = RawStruct;

    fn write_arguments(&self, message: &mut BytesMut) -> Result<()> {
        message.put_slice(&self.arguments.encoded());
        Ok(())
    }

    async fn read_reply<S: AsyncRead + Unpin + Send>(reader: &mut Reader<S>) -> Result<RawStruct> {
        let result = RawStruct::read(reader).await?;
        // So that a result which is not this call's counts as no answer.
        C::read_reply(&mut Reader::new(result.encoded().as_slice())).await?;
        Ok(result)
    }
}
