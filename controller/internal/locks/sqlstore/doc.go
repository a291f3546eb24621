// Package sqlstore keeps database locks in Argo's tables on PostgreSQL, MySQL or MariaDB, where other
// installations of Oarlock or Argo keep theirs. It is a [locks.Database].
//
// A holder's row is inserted in a serializable transaction that first counts the lock's holders. Argo's controllers
// do the same. So if two installations both count 2 holders of 3 and both insert, the server rolls one of them back,
// and that one tries again. The package writes only the rows that bear this installation's controllerName.
package sqlstore
