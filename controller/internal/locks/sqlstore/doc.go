// Package sqlstore keeps database locks in Argo's tables on PostgreSQL, MySQL or MariaDB, where other
// installations of Oarlock or Argo keep theirs. It is a [locks.Database].
//
// A permit is claimed in a serializable transaction that counts the lock's holders, as Argo's
// controllers claim theirs, so no two can both take the last. It touches only the rows that bear
// this installation's controllerName.
package sqlstore
