package locks

// RestoredFolder holds the keys that say which shards' tickets agree with Kubernetes. They must be
// deleted after another controller has granted locks, so that none is granted until its holders are counted.
const RestoredFolder = restoredFolder
