//! The calls that we make, each a struct of its arguments, and the exceptions that they throw.

use hive_metastore as hms;
use lakelet_core::{Error, ErrorKind};
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{Message, ThriftException};
use pilota::{BytesMut, FastStr};
use tokio::io::AsyncRead;

use super::reader::{Reader, malformed};

pub(crate) trait Call: Sync {
    const METHOD: &'static str;
    /// The exceptions that we tell apart, by their numbers in the method's `throws` clause.
    const THROWS: &'static [(i16, Thrown)];
    type Reply: Send;

    fn write_arguments(&self, message: &mut BytesMut) -> Result<(), ThriftException>;

    /// Reads a result that is no exception.
    fn read_reply<S: AsyncRead + Unpin + Send>(
        reader: &mut Reader<S>,
    ) -> impl Future<Output = Result<Self::Reply, ThriftException>> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Thrown {
    /// No such database, table, partition or lock.
    NoSuchObject,
    AlreadyExists,
    /// An invalid object or operation, which was refused before anything changed.
    Invalid,
    /// This version of Hive lacks the call.
    UnknownMethod,
    /// Mostly `MetaException`, which Hive throws for anything, even after a change is committed.
    Other,
}

/// What a server answered in place of a reply.
#[derive(Debug)]
pub(crate) struct Exception {
    pub(crate) thrown: Thrown,
    pub(crate) message: String,
}

impl From<Exception> for Error {
    fn from(Exception { thrown, message }: Exception) -> Self {
        let denials = ["AccessControlException", "Permission denied"];
        let kind = match thrown {
            Thrown::NoSuchObject => ErrorKind::NotFound,
            Thrown::AlreadyExists => ErrorKind::AlreadyExists,
            Thrown::Invalid => ErrorKind::Invalid,
            Thrown::UnknownMethod => ErrorKind::Unsupported,
            Thrown::Other if denials.iter().any(|text| message.contains(text)) => ErrorKind::Denied,
            Thrown::Other => ErrorKind::Io,
        };
        Self::new(kind, format!("the Hive Metastore says: {message}"))
    }
}

macro_rules! calls {
    ($(
        $name:ident = $method:literal -> $reply:ty, throws [$($id:literal: $thrown:ident),*],
        $arguments:ident, $result:ident;
    )*) => {$(
        pub(crate) type $name = hms::$arguments;

        impl Call for $name {
            const METHOD: &'static str = $method;
            const THROWS: &'static [(i16, Thrown)] = &[$(($id, Thrown::$thrown)),*];
            type Reply = $reply;

            fn write_arguments(&self, message: &mut BytesMut) -> Result<(), ThriftException> {
                self.encode(&mut TBinaryProtocol::new(message, false))
            }

            async fn read_reply<S: AsyncRead + Unpin + Send>(
                reader: &mut Reader<S>,
            ) -> Result<Self::Reply, ThriftException> {
                match hms::$result::decode_async(reader).await? {
                    hms::$result::Ok(reply) => Ok(reply),
                    #[allow(unreachable_patterns, reason = "some calls declare no exception")]
                    _ => Err(malformed("it has no result")),
                }
            }
        }
    )*};
}

calls! {
    SetUgi = "set_ugi" -> Vec<FastStr>, throws [],
        ThriftHiveMetastoreSetUgiArgsSend,
        ThriftHiveMetastoreSetUgiResultRecv;
    GetConfigValue = "get_config_value" -> FastStr, throws [],
        ThriftHiveMetastoreGetConfigValueArgsSend,
        ThriftHiveMetastoreGetConfigValueResultRecv;
    GetAllDatabases = "get_all_databases" -> Vec<FastStr>, throws [],
        ThriftHiveMetastoreGetAllDatabasesArgsSend,
        ThriftHiveMetastoreGetAllDatabasesResultRecv;
    GetDatabases = "get_databases" -> Vec<FastStr>, throws [],
        ThriftHiveMetastoreGetDatabasesArgsSend, ThriftHiveMetastoreGetDatabasesResultRecv;
    GetDatabase = "get_database" -> hms::Database, throws [1: NoSuchObject],
        ThriftHiveMetastoreGetDatabaseArgsSend,
        ThriftHiveMetastoreGetDatabaseResultRecv;
    CreateDatabase = "create_database" -> (), throws [1: AlreadyExists, 2: Invalid],
        ThriftHiveMetastoreCreateDatabaseArgsSend,
        ThriftHiveMetastoreCreateDatabaseResultRecv;
    DropDatabase = "drop_database" -> (), throws [1: NoSuchObject, 2: Invalid],
        ThriftHiveMetastoreDropDatabaseArgsSend,
        ThriftHiveMetastoreDropDatabaseResultRecv;
    GetAllTables = "get_all_tables" -> Vec<FastStr>, throws [],
        ThriftHiveMetastoreGetAllTablesArgsSend,
        ThriftHiveMetastoreGetAllTablesResultRecv;
    GetTable = "get_table" -> hms::Table, throws [2: NoSuchObject],
        ThriftHiveMetastoreGetTableArgsSend,
        ThriftHiveMetastoreGetTableResultRecv;
    GetTableReq = "get_table_req" -> hms::GetTableResult, throws [2: NoSuchObject],
        ThriftHiveMetastoreGetTableReqArgsSend,
        ThriftHiveMetastoreGetTableReqResultRecv;
    CreateTable = "create_table" -> (), throws [1: AlreadyExists, 2: Invalid, 4: NoSuchObject],
        ThriftHiveMetastoreCreateTableArgsSend,
        ThriftHiveMetastoreCreateTableResultRecv;
    DropTable = "drop_table" -> (), throws [1: NoSuchObject],
        ThriftHiveMetastoreDropTableArgsSend,
        ThriftHiveMetastoreDropTableResultRecv;
    AlterTable = "alter_table_with_environment_context" -> (), throws [1: Invalid],
        ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend,
        ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv;
    GetPartitionNames = "get_partition_names" -> Vec<FastStr>, throws [],
        ThriftHiveMetastoreGetPartitionNamesArgsSend,
        ThriftHiveMetastoreGetPartitionNamesResultRecv;
    GetPartitionsByNames = "get_partitions_by_names" -> Vec<hms::Partition>, throws [2: NoSuchObject],
        ThriftHiveMetastoreGetPartitionsByNamesArgsSend,
        ThriftHiveMetastoreGetPartitionsByNamesResultRecv;
    AddPartitionsReq = "add_partitions_req" -> hms::AddPartitionsResult, throws [1: Invalid, 2: AlreadyExists],
        ThriftHiveMetastoreAddPartitionsReqArgsSend,
        ThriftHiveMetastoreAddPartitionsReqResultRecv;
    AlterPartitions = "alter_partitions_with_environment_context" -> (), throws [1: Invalid],
        ThriftHiveMetastoreAlterPartitionsWithEnvironmentContextArgsSend,
        ThriftHiveMetastoreAlterPartitionsWithEnvironmentContextResultRecv;
    DropPartition = "drop_partition" -> bool, throws [1: NoSuchObject],
        ThriftHiveMetastoreDropPartitionArgsSend,
        ThriftHiveMetastoreDropPartitionResultRecv;
    Lock = "lock" -> hms::LockResponse, throws [],
        ThriftHiveMetastoreLockArgsSend,
        ThriftHiveMetastoreLockResultRecv;
    CheckLock = "check_lock" -> hms::LockResponse, throws [3: NoSuchObject],
        ThriftHiveMetastoreCheckLockArgsSend,
        ThriftHiveMetastoreCheckLockResultRecv;
    Unlock = "unlock" -> (), throws [1: NoSuchObject],
        ThriftHiveMetastoreUnlockArgsSend,
        ThriftHiveMetastoreUnlockResultRecv;
    Heartbeat = "heartbeat" -> (), throws [1: NoSuchObject],
        ThriftHiveMetastoreHeartbeatArgsSend,
        ThriftHiveMetastoreHeartbeatResultRecv;
    ShowLocks = "show_locks" -> hms::ShowLocksResponse, throws [],
        ThriftHiveMetastoreShowLocksArgsSend,
        ThriftHiveMetastoreShowLocksResultRecv;
}
