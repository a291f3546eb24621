package store

import (
	"context"
	"encoding/json"
	"errors"
)

// Offloads is the database that holds nodes which outgrow their workflow. Saving adds a version
// and changes none, so only the commit that names it has any effect.
type Offloads interface {
	SaveNodes(ctx context.Context, key Key, nodes []byte) (version string, err error)
	// LoadNodes returns nil if there is no such version.
	LoadNodes(ctx context.Context, key Key, version string) ([]byte, error)
}

// Restore puts offloaded nodes, given as JSON, into the workflow. Nil stands for nodes that cannot be had.
func (d *Document) Restore(nodes []byte) {
	if nodes == nil {
		d.noteDamage("status.offloadNodeStatusVersion", errors.New("its nodes are not in the database, or persistence is not set"))
		return
	}
	d.Workflow.Status.OffloadNodeStatusVersion, d.foreignStatus["nodes"] = "", nodes
	d.decodeNodes()
}

// EncodeOffloaded saves the nodes with save, and returns the workflow with the version that save gave in their place.
// Nodes that are past every limit are not saved, and Oversize says so.
func (d *Document) EncodeOffloaded(save func(nodes []byte) (version string, err error)) (Encoding, error) {
	e, err := d.encodeParts(d.metadataToWrite())
	if err != nil {
		return Encoding{}, err
	}
	size := e.size()
	if e.nodes != nil && size <= maxNodesSize {
		d.nodes.packer = packer{}
		version, err := save(e.nodes.appendObject(make([]byte, 0, e.nodes.size())))
		if err != nil {
			return Encoding{}, err
		}
		e.nodes = nil
		e.status["offloadNodeStatusVersion"], _ = json.Marshal(version) // Every string has an encoding.
	}
	return Encoding{JSON: e.join(), Size: size}, nil
}

// EncodeExpanded returns the workflow for a reader, with its nodes in place however large it is.
func (d *Document) EncodeExpanded() ([]byte, error) {
	e, err := d.encodeParts(d.Workflow.ObjectMeta)
	if err != nil {
		return nil, err
	}
	return e.join(), nil
}
