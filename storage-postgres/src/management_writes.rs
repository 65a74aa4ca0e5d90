//! Locks and reads the state for a management write, and applies the mutations that the engine plans from it.

use std::sync::Arc;

use hookwright::store::{
    AppliedWrite, LockedEvent, LockedState, ManagementWrite, Micros, Mutation, StoreError, StoreResult, WriteResult,
    WriteScope,
};

use crate::arguments::{to_array, to_bigint};
use crate::connection_guard::ConnectionGuard;
use crate::database::Database;
use crate::rows::Columns;
use crate::transfer::BEGIN_WRITE;

/// Locks each event against pruning. `+ 0` stops the planner from scanning the whole lane by its primary key.
const LOCK_EVENTS: &str = "select given_position, (
        select sequence from hookwright.deliveries where org = $1 and event = given_position and lane + 0 = $2 limit 1
    ) as sequence
    from unnest($3) with ordinality given(given_position, n),
        lateral (select from hookwright.events where org = $1 and position = given_position for key share) locked
    order by n";

/// A transaction that holds its organisation's lock.
struct OrgTransaction<'a> {
    database: &'a Database,
    connection: ConnectionGuard,
    org_key: i64,
    /// The key of the scope's lane, once it is locked.
    lane_key: Option<i64>,
    now: i64,
}

pub(crate) async fn run_management_write(
    database: Arc<Database>,
    write: ManagementWrite,
) -> StoreResult<WriteResult<AppliedWrite>> {
    let (scope, mut connection) = (write.get_scope(), database.begin_transaction(BEGIN_WRITE).await?);
    let lock = database.build_query("select *, hookwright.get_time($1) as now from hookwright.lock_or_create_org($2)");
    let org = connection.fetch_row(lock.bind(database.get_test_time()).bind(scope.org.as_str())).await?;
    let (org_key, now) = (org.get_value("org_key")?, org.get_value("now")?);
    let (set_version, version_floor) = (org.get_number("set_version")?, org.get_number("version_floor")?);
    let mut state = LockedState::new(Micros(now), set_version, version_floor, None, None, Vec::new());
    let mut transaction = OrgTransaction { database: &database, connection, org_key, lane_key: None, now };
    transaction.read_scope(scope, &mut state).await?;

    let plan = write.build_plan(state);
    // The rollback also removes an organisation that was created only to be locked.
    let command = if plan.mutations.is_empty() { "rollback" } else { "commit" };
    for mutation in plan.mutations {
        transaction.apply_mutation(mutation).await?;
    }
    transaction.connection.end_transaction(command).await.map(|()| plan.result)
}

impl OrgTransaction<'_> {
    /// Adds the receipt, the lane and the events to `state`. The lane is locked before the events.
    async fn read_scope(&mut self, scope: WriteScope<'_>, state: &mut LockedState) -> StoreResult<()> {
        let Self { database, connection, org_key, lane_key, now } = self;
        if let Some(receipt) = scope.receipt {
            let select = database.build_query("select * from hookwright.find_receipt($1, $2, $3)");
            let rows = connection.fetch_rows(select.bind(*org_key).bind(receipt.key).bind(*now)).await?;
            state.receipt = rows.first().map(Columns::get_receipt).transpose()?;
        }
        if state.receipt.is_none() && !scope.event_positions.is_empty() {
            // A rewound store must not assign positions and sequence numbers, or report a conflict, before it is fenced.
            connection.fetch_rows(database.build_query("select hookwright.check_timeline()")).await?;
        }
        if let Some(id) = scope.lane {
            let lock = "select * from hookwright.lanes where endpoint = $1 and org = $2 for no key update";
            let lock = database.build_query(lock).bind(id.endpoint.to_bytes()).bind(*org_key);
            if let Some(row) = connection.fetch_rows(lock).await?.pop() {
                (*lane_key, state.lane) = (row.get_value("key")?, Some(row.get_lane()?));
            }
        }
        if !scope.event_positions.is_empty() {
            let lock = database.build_query(LOCK_EVENTS).bind(*org_key).bind(*lane_key);
            for row in connection.fetch_rows(lock.bind(to_array(scope.event_positions, |&n| to_bigint(n)))).await? {
                let sequence = row.get_value::<Option<i64>>("sequence")?.map(i64::cast_unsigned);
                state.events.push(LockedEvent::new(row.get_number("given_position")?, sequence));
            }
        }
        Ok(())
    }

    async fn apply_mutation(&mut self, mutation: Mutation) -> StoreResult<()> {
        let Self { database, org_key, now, .. } = *self;
        let get_lane_key = || self.lane_key.ok_or_else(|| StoreError::corrupt("a mutation names an unknown endpoint"));
        let statement = match mutation {
            Mutation::SetVersion(version) => {
                let update = database.build_query("update hookwright.orgs set set_version = $2 where key = $1");
                update.bind(org_key).bind(to_bigint(version))
            }
            Mutation::Load(row) => return database.write_rows(&mut self.connection, &[row], now).await,
            Mutation::SetConfig(_, config) => {
                let update = database.build_query("update hookwright.configs set config = $2 where lane = $1");
                update.bind(get_lane_key()?).bind(&config[..])
            }
            Mutation::SetLane(_, lane) => database.build_lane_update(get_lane_key()?, &lane, now),
            Mutation::InsertDeliveries(_, rows) => {
                let insert = "insert into hookwright.deliveries (lane, org, position, sequence, event) select $1, $2, * from unnest($3, $4, $5)";
                (database.build_query(insert).bind(get_lane_key()?).bind(org_key))
                    .bind(to_array(&rows, |row| to_bigint(row.position)))
                    .bind(to_array(&rows, |row| to_bigint(row.sequence)))
                    .bind(to_array(&rows, |row| to_bigint(row.event_position)))
            }
            Mutation::MarkSkipped(_, position) => {
                let update = "update hookwright.deliveries set gave_up = 'skipped', gave_up_at = $3 where lane = $1 and position = $2";
                database.build_query(update).bind(get_lane_key()?).bind(to_bigint(position)).bind(now)
            }
            Mutation::DeleteEndpoint(_) => {
                let delete = "with lane as (delete from hookwright.lanes where key = $1) delete from hookwright.configs where lane = $1";
                database.build_query(delete).bind(get_lane_key()?)
            }
            Mutation::BeginErasure => database.build_query("select hookwright.begin_erasure($1)").bind(org_key),
            _ => return Err(StoreError::unsupported::<Mutation>()),
        };
        self.connection.fetch_rows(statement).await.map(drop)
    }
}
