//! Reads Thrift's binary protocol from a peer that may not be speaking it.
//!
//! The generated decoders allocate for whatever size they are told. So this reader reports a size
//! only once that many bytes have arrived, since no element is smaller than a byte.

use std::io;

use pilota::thrift::{
    ProtocolExceptionKind, TAsyncInputProtocol, TFieldIdentifier, TListIdentifier, TMapIdentifier,
    TMessageIdentifier, TMessageType, TSetIdentifier, TStructIdentifier, TType, ThriftException,
    new_protocol_exception,
};
use pilota::{Buf, Bytes, BytesMut, FastStr};
use tokio::io::{AsyncRead, AsyncReadExt};

type Result<T> = std::result::Result<T, ThriftException>;

/// The most bytes in a string, or elements in a collection.
const MAX_SIZE: usize = 1 << 24;
const READ_BYTES: usize = 16 << 10;
const VERSION_1: [u8; 2] = [0x80, 0x01];

pub(super) fn malformed(reason: impl Into<FastStr>) -> ThriftException {
    new_protocol_exception(ProtocolExceptionKind::InvalidData, reason)
}

#[derive(Debug)]
pub(crate) struct Reader<S> {
    source: S,
    unread: BytesMut,
    /// What has been read, during [`Self::read_encoded`].
    copy: Option<Vec<u8>>,
}

impl<S: AsyncRead + Unpin + Send> Reader<S> {
    pub(super) fn new(source: S) -> Self {
        Self {
            source,
            unread: BytesMut::new(),
            copy: None,
        }
    }

    pub(super) fn source(&mut self) -> &mut S {
        &mut self.source
    }

    /// The first bytes of the message that comes next.
    pub(super) async fn peek_start(&mut self) -> io::Result<[u8; 4]> {
        self.wait_for(4).await?;
        Ok(std::array::from_fn(|at| self.unread[at]))
    }

    /// The id of the field that comes next. `None` at the end of a struct.
    pub(super) async fn peek_field_id(&mut self) -> Result<Option<i16>> {
        self.wait_for(1).await?;
        if self.unread[0] == TType::Stop as u8 {
            return Ok(None);
        }
        self.wait_for(3).await?;
        Ok(Some(i16::from_be_bytes([self.unread[1], self.unread[2]])))
    }

    /// The bytes of the value that comes next.
    pub(super) async fn read_encoded(&mut self, value_type: TType) -> Result<Vec<u8>> {
        self.copy = Some(Vec::new());
        let skipped = self.skip(value_type).await;
        let copy = self.copy.take().unwrap_or_default();
        skipped.map(|()| copy)
    }

    fn advance(&mut self, bytes: usize) {
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(&self.unread[..bytes]);
        }
        self.unread.advance(bytes);
    }

    async fn wait_for(&mut self, bytes: usize) -> io::Result<()> {
        while self.unread.len() < bytes {
            self.unread.reserve(READ_BYTES);
            if self.source.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    async fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.wait_for(N).await?;
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.unread[..N]);
        self.advance(N);
        Ok(bytes)
    }

    async fn read_size(&mut self) -> Result<usize> {
        let declared = self.read_i32().await?;
        let size = usize::try_from(declared)
            .ok()
            .filter(|size| *size <= MAX_SIZE)
            .ok_or_else(|| malformed(format!("it declares a size of {declared}")))?;
        self.wait_for(size).await?;
        Ok(size)
    }

    async fn read_type(&mut self) -> Result<TType> {
        let code = self.read_byte().await?;
        TType::try_from(code).map_err(|_| malformed(format!("it has a value of type {code}")))
    }
}

impl<S: AsyncRead + Unpin + Send> TAsyncInputProtocol for Reader<S> {
    async fn read_message_begin(&mut self) -> Result<TMessageIdentifier> {
        let [version @ .., _, code] = self.read_array::<4>().await?;
        let message_type = TMessageType::try_from(code)
            .ok()
            .filter(|_| version == VERSION_1)
            .ok_or_else(|| malformed("it does not start as a Thrift message does"))?;
        let name = self.read_faststr().await?;
        let sequence_number = self.read_i32().await?;
        Ok(TMessageIdentifier::new(name, message_type, sequence_number))
    }

    async fn read_struct_begin(&mut self) -> Result<Option<TStructIdentifier>> {
        Ok(None)
    }

    async fn read_field_begin(&mut self) -> Result<TFieldIdentifier> {
        let field_type = self.read_type().await?;
        let id = match field_type {
            TType::Stop => 0,
            _ => self.read_i16().await?,
        };
        Ok(TFieldIdentifier::new(None, field_type, id))
    }

    async fn read_list_begin(&mut self) -> Result<TListIdentifier> {
        let element_type = self.read_type().await?;
        Ok(TListIdentifier::new(element_type, self.read_size().await?))
    }

    async fn read_set_begin(&mut self) -> Result<TSetIdentifier> {
        let element_type = self.read_type().await?;
        Ok(TSetIdentifier::new(element_type, self.read_size().await?))
    }

    async fn read_map_begin(&mut self) -> Result<TMapIdentifier> {
        let key = self.read_type().await?;
        let value = self.read_type().await?;
        Ok(TMapIdentifier::new(key, value, self.read_size().await?))
    }

    async fn read_bytes_vec(&mut self) -> Result<Vec<u8>> {
        let size = self.read_size().await?;
        let bytes = self.unread[..size].to_vec();
        self.advance(size);
        Ok(bytes)
    }

    async fn read_bytes(&mut self) -> Result<Bytes> {
        self.read_bytes_vec().await.map(Bytes::from)
    }

    /// Lossy, as Java's is, and because skipping an unknown binary field also comes here.
    async fn read_string(&mut self) -> Result<String> {
        let text = String::from_utf8(self.read_bytes_vec().await?);
        Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    async fn read_faststr(&mut self) -> Result<FastStr> {
        self.read_string().await.map(FastStr::from)
    }

    async fn read_uuid(&mut self) -> Result<[u8; 16]> {
        self.read_array().await
    }

    async fn read_bool(&mut self) -> Result<bool> {
        Ok(self.read_byte().await? != 0)
    }

    async fn read_byte(&mut self) -> Result<u8> {
        self.read_array().await.map(u8::from_be_bytes)
    }

    async fn read_i8(&mut self) -> Result<i8> {
        self.read_array().await.map(i8::from_be_bytes)
    }

    async fn read_i16(&mut self) -> Result<i16> {
        self.read_array().await.map(i16::from_be_bytes)
    }

    async fn read_i32(&mut self) -> Result<i32> {
        self.read_array().await.map(i32::from_be_bytes)
    }

    async fn read_i64(&mut self) -> Result<i64> {
        self.read_array().await.map(i64::from_be_bytes)
    }

    async fn read_double(&mut self) -> Result<f64> {
        self.read_array().await.map(f64::from_be_bytes)
    }

    // In this protocol the ends take no bytes.

    async fn read_message_end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn read_struct_end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn read_field_end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn read_list_end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn read_set_end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn read_map_end(&mut self) -> Result<()> {
        Ok(())
    }
}
