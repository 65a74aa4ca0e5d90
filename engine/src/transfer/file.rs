//! The framing of an export file: a magic line, the format version, the records, a zero length, and the SHA-256 digest of
//! all preceding bytes. Each record is preceded by its length. The version and the lengths are 32-bit big-endian.
//!
//! Format 2 only adds kinds of records, topics and flags to format 1.

use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use super::TransferError;
use super::record::FileRecord;
use crate::store::Row;

/// The version of the export format that this crate writes.
pub const FORMAT_VERSION: u32 = 2;

const MAGIC: &[u8] = b"Hookwright export\n";
const BUFFER_BYTES: usize = 1 << 20;
const MAX_ROW_BYTES: u32 = 1 << 29;

pub(super) struct Writer<W> {
    file: BufWriter<W>,
    digest: Sha256,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub(super) async fn open(file: W) -> Result<Self, TransferError> {
        let mut writer = Self { file: BufWriter::with_capacity(BUFFER_BYTES, file), digest: Sha256::new() };
        writer.write_bytes(MAGIC).await?;
        writer.write_bytes(&FORMAT_VERSION.to_be_bytes()).await?;
        Ok(writer)
    }

    pub(super) async fn write_row(&mut self, row: Row) -> Result<(), TransferError> {
        let bytes = postcard::to_stdvec(&FileRecord::from(row)).map_err(|_| TransferError::Damaged)?;
        self.write_bytes(&u32::try_from(bytes.len()).map_err(|_| TransferError::Damaged)?.to_be_bytes()).await?;
        self.write_bytes(&bytes).await
    }

    pub(super) async fn write_trailer(mut self) -> Result<(), TransferError> {
        self.write_bytes(&[0; 4]).await?;
        self.write_bytes(&self.digest.clone().finalize()).await?;
        self.file.flush().await.map_err(TransferError::File)
    }

    async fn write_bytes(&mut self, bytes: &[u8]) -> Result<(), TransferError> {
        self.digest.update(bytes);
        self.file.write_all(bytes).await.map_err(TransferError::File)
    }
}

pub(crate) struct Reader<R> {
    file: BufReader<R>,
    digest: Sha256,
    /// The number of bytes read.
    pub(super) offset: u64,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(crate) async fn open(file: R) -> Result<Self, TransferError> {
        let mut reader = Self { file: BufReader::with_capacity(BUFFER_BYTES, file), digest: Sha256::new(), offset: 0 };
        match reader.read_bytes(MAGIC.len() as u32).await {
            Ok(magic) if magic == MAGIC => {}
            Ok(_) | Err(TransferError::CutOff) => return Err(TransferError::Foreign),
            Err(error) => return Err(error),
        }
        match reader.read_u32().await? {
            0 => Err(TransferError::Damaged),
            1..=FORMAT_VERSION => Ok(reader),
            newer => Err(TransferError::Newer(newer)),
        }
    }

    /// Returns the next row, or `None` at the end of a file whose digest is valid.
    pub(crate) async fn read_row(&mut self) -> Result<Option<Row>, TransferError> {
        let length = self.read_u32().await?;
        if length > 0 {
            let record: FileRecord =
                postcard::from_bytes(&self.read_bytes(length).await?).map_err(|_| TransferError::Damaged)?;
            return Ok(Some(record.into()));
        }
        let expected = self.digest.clone().finalize();
        let is_valid = self.read_bytes(32).await? == expected[..]
            && matches!(self.read_bytes(1).await, Err(TransferError::CutOff));
        if is_valid { Ok(None) } else { Err(TransferError::Damaged) }
    }

    async fn read_u32(&mut self) -> Result<u32, TransferError> {
        Ok(self.read_bytes(4).await?.into_iter().fold(0, |number, byte| number << 8 | u32::from(byte)))
    }

    async fn read_bytes(&mut self, length: u32) -> Result<Vec<u8>, TransferError> {
        if length > MAX_ROW_BYTES {
            return Err(TransferError::Damaged);
        }
        // `length` may be corrupt, so the buffer grows only with the bytes that are read.
        let mut bytes = Vec::with_capacity(BUFFER_BYTES.min(length as usize));
        (&mut self.file).take(length.into()).read_to_end(&mut bytes).await.map_err(TransferError::File)?;
        if bytes.len() < length as usize {
            return Err(TransferError::CutOff);
        }
        self.digest.update(&bytes);
        self.offset += u64::from(length);
        Ok(bytes)
    }
}
