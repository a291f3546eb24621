package archive

import "oarlock.dev/oarlock/controller/internal/persistence/database"

// baseVersion is the oldest version in Argo's schema_history that can be taken over. Argo 3.0 has it.
const baseVersion = 56

// base makes the tables as they are at baseVersion.
var base = []string{
	`create table if not exists {nodes} (
		uid varchar(128) not null, namespace varchar(256) not null, creationtimestamp timestamp default current_timestamp,
		clustername varchar(64) not null, version varchar(64) not null, nodes json not null,
		updatedat timestamp not null default current_timestamp, primary key (clustername, uid, version))`,
	`create table if not exists argo_archived_workflows (
		uid varchar(128) not null, name varchar(256) not null, phase varchar(25) not null, namespace varchar(256) not null,
		workflow json not null,
		startedat timestamp not null default current_timestamp, finishedat timestamp not null default current_timestamp,
		clustername varchar(64) not null, instanceid varchar(64) not null, primary key (clustername, uid))`,
	`create table if not exists argo_archived_workflows_labels (
		clustername varchar(64) not null, uid varchar(128) not null, name varchar(317) not null, value varchar(63) not null,
		primary key (clustername, uid, name),
		foreign key (clustername, uid) references argo_archived_workflows (clustername, uid) on delete cascade)`,
	"create index {nodes}_i1 on {nodes} (clustername, namespace, updatedat)",
	index("i1", "clustername, instanceid, namespace"),
	index("i2", "clustername, instanceid, finishedat"),
}

func index(name, columns string) string {
	return "create index argo_archived_workflows_" + name + " on argo_archived_workflows (" + columns + ")"
}

// schema has the change that leads to each version after baseVersion. The numbers are Argo's.
func (a *Archive) schema() database.Schema {
	const alter = "alter table argo_archived_workflows "
	drop := func(name string) string {
		return "drop index argo_archived_workflows_" + name + a.db.Either("", " on argo_archived_workflows")
	}
	schema := database.Schema{History: "schema_history", BaseVersion: baseVersion, Steps: []string{
		index("i3", "clustername, instanceid, name"),
		index("i4", "startedat"),
		"create index argo_archived_workflows_labels_i1 on argo_archived_workflows_labels (name, value)",
		a.db.Either(alter+"alter workflow type jsonb", "do 0"),
		drop("i4"),
		index("i4", "clustername, startedat"),
		alter + "add creationtimestamp timestamp null",
		"update argo_archived_workflows set creationtimestamp = startedat where creationtimestamp is null",
		alter + a.db.Either("alter creationtimestamp set", "modify creationtimestamp timestamp not null") + " default current_timestamp",
		index("i5", "creationtimestamp"),
		drop("i1"),
		index("i1", "clustername, instanceid, namespace, startedat desc"),
	}}
	for _, statement := range base {
		schema.Base = append(schema.Base, a.sql(statement))
	}
	return schema
}
