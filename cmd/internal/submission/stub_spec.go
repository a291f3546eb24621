package submission

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// stubBackoff is the wait between a stub's attempts.
	stubBackoff = "1s"
	// stubRetryTime ends the attempts that only a maxDuration would end.
	stubRetryTime = "10s"
)

// adaptSpec changes what would hold up the stubs, in them and in the parts of a spec that they share with other steps.
// A real step's own template stays as it is.
func (b *stubber) adaptSpec(spec object) {
	owners := slices.DeleteFunc(templatesOf(spec), func(t object) bool { return runsPod(t) && !isStub(t) })
	for _, owner := range append(owners, spec, at[object](spec, "templateDefaults")) {
		shortenBackoff(at[object](owner, "retryStrategy"))
		b.dropMissingLocks(at[object](owner, "synchronization"))
		b.defaultMissingValues(objectsAt(owner, "inputs", "parameters"))
		for _, call := range callsOf(owner) {
			b.defaultMissingValues(objectsAt(call, "arguments", "parameters"))
			b.stubArguments(call, callees(call, b.templates))
		}
	}
	for _, hook := range hooksOf(spec) {
		b.stubArguments(hook, callees(hook, b.templates))
	}
	b.defaultMissingValues(objectsAt(spec, "arguments", "parameters"))
	entrypoint := ""
	for _, layer := range b.layers {
		entrypoint = cmp.Or(entrypoint, at[string](layer, "entrypoint"))
	}
	b.stubArguments(spec, callees(object{"template": entrypoint}, b.templates))

	if b.stubsAll() {
		delete(at[object](spec, "templateDefaults"), "archiveLocation")
	}
	// A cluster that was there before may have the ConfigMap in Argo's namespace.
	ref := at[object](spec, "artifactRepositoryRef")
	if name := cmp.Or(at[string](ref, "configMap"), "artifact-repositories"); ref != nil && b.lacks("ConfigMap", b.namespace, name) &&
		(!b.isRemote() || b.options.Lacks("configmaps", "", name)) {
		delete(spec, "artifactRepositoryRef")
		b.note("there is no ConfigMap %q, so artifacts go to the default repository", name)
	}
}

func shortenBackoff(strategy object) {
	backoff := at[object](strategy, "backoff")
	if backoff == nil {
		return
	}
	backoff["duration"], backoff["factor"] = stubBackoff, int64(1)
	if strategy["limit"] == nil && backoff["maxDuration"] != nil {
		backoff["maxDuration"] = stubRetryTime
	}
}

// dropMissingLocks takes out the semaphores whose limit is nowhere to be read, and the locks of a database that is not there.
func (b *stubber) dropMissingLocks(locks object) {
	isMissing := func(item any) bool {
		lock, _ := item.(object)
		if database := lock["database"]; database != nil && database != false {
			if !b.isRemote() {
				b.note("there is no database, so the lock %q is not taken", nameOf(lock)+at[string](lock, "database", "key"))
			}
			return !b.isRemote()
		}
		name := at[string](lock, "configMapKeyRef", "name")
		missing := name != "" && b.lacks("ConfigMap", cmp.Or(at[string](lock, "namespace"), b.namespace), name)
		if missing {
			b.note("there is no ConfigMap %q, so the semaphore %q is not taken", name, at[string](lock, "configMapKeyRef", "key"))
		}
		return missing
	}
	for _, field := range []string{"mutex", "mutexes", "semaphore", "semaphores"} {
		if list, isList := locks[field].([]any); isList {
			locks[field] = slices.DeleteFunc(list, isMissing)
		} else if isMissing(locks[field]) {
			delete(locks, field)
		}
	}
}

// defaultMissingValues gives a placeholder to each parameter that is to come from a ConfigMap that is not there.
func (b *stubber) defaultMissingValues(parameters []object) {
	for _, parameter := range parameters {
		from := at[object](parameter, "valueFrom")
		name := at[string](from, "configMapKeyRef", "name")
		if name == "" || from["default"] != nil || !b.lacks("ConfigMap", b.namespace, name) {
			continue
		}
		if _, given := b.options.Parameters[nameOf(parameter)]; !given {
			b.note("there is no ConfigMap %q, so the parameter %q gets a placeholder", name, nameOf(parameter))
		}
		from["default"] = b.parameterOf(nameOf(parameter))
	}
}

func (b *stubber) note(format string, args ...any) {
	if p := b.warning("--stub: " + fmt.Sprintf(format, args...)); !slices.Contains(b.notes, p) {
		b.notes = append(b.notes, p)
	}
}
