// Package controller runs one replica of Oarlock's workflow controller, and holds what the
// commands that look at a cluster or hand it back share with a replica.
//
// [Run] first waits, saying for what, until it has all that it needs: the API server, the
// CRDs, its rights and etcd. Only then does it join the others, so shards never move to a
// replica that cannot work them. [Explain], [Locks] and [Release] run in the caller's process,
// with its rights, and need no replica.
//
// The folders beside this file are what other programs use:
//
//	api                  the objects, as clients see them
//	manifest, preview    linting of files, and of a cluster before a move from Argo
//	timeline             where each node spent its time
//	executor, artifact   oarlock-exec and oarlock-io, the helpers inside pods
//
// Those under internal are, from the outside in:
//
//	replica, host               which shards to work; their watches and workers
//	operator, cron, gc, sweep   passes over workflows, schedules, finished workflows and their artifacts
//	store, locks, memo, image   Kubernetes, permits in etcd, caches of results, registries
//	archive, lockdb, database   Argo's tables in SQL
//	metrics, tracing            what a replica tells of its work
//	driver, kubectl             for oarlock-io alone: the stores of artifacts; resource templates
//	engine, nodes, pod          pure: what a workflow does next, its graph, its pods
//	plan, expr, timetable       pure: validation, tags and expressions, schedules
//	spec, config, permit        pure: the workflow language, the settings, the record of locks
//	quantity                    pure: the bound on resource quantities
//	wire, job                   pure: what the controller and the helpers say to each other
//	sleep                       a wait that a context can end
package controller
