package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

func noise(size int) string {
	raw := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw)
	return fmt.Sprintf("%x", raw)
}

// setNode gives a workflow a node that has one input.
func setNode(d *Document, i int, phase api.Phase, input string) {
	id := fmt.Sprint("w-", uint32(i)*2654435761)
	d.Workflow.Status.Nodes[id] = &api.Node{
		ID: id, Name: fmt.Sprintf("w[0].item(%d)", i), Type: api.TypePod, Phase: phase,
		Inputs: &api.Inputs{Parameters: []api.Parameter{{Name: "in", Value: new(api.Text(input))}}},
	}
}

func withInputs(t testing.TB, nodes int, input string) *Document {
	d := Decode(object(t, `{"metadata":{"name":"w"}}`))
	for i := range nodes {
		setNode(d, i, api.Succeeded, input)
	}
	return d
}

func TestEveryWriteOfAChangingWorkflowReadsBack(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), noise(60_000)
	d, next, compressed, resumed := withInputs(t, 0, ""), 0, 0, 0
	set := func(i int) {
		setNode(d, i, []api.Phase{api.Running, api.Succeeded, api.Failed}[random.IntN(3)], text[:[]int{9, 3000, 20_000, 25_000}[random.IntN(4)]])
	}
	for write := range 40 {
		for range random.IntN(9) {
			set(next)
			next++
		}
		set(max(0, next-1-random.IntN(12)))
		switch write % 13 {
		case 5:
			set(random.IntN(next))
		case 9:
			delete(d.Workflow.Status.Nodes, fmt.Sprint("w-", uint32(random.IntN(next))*2654435761))
		}
		encoding := encode(t, d)
		back := Decode(&Object{JSON: encoding.JSON})
		if back.Damage != nil || !reflect.DeepEqual(back.Workflow.Status.Nodes, d.Workflow.Status.Nodes) {
			t.Fatalf("write %d reads back otherwise: %v", write, back.Damage)
		}
		if nodes, _ := json.Marshal(d.Workflow.Status.Nodes); d.nodes.size() != len(nodes) {
			t.Fatalf("write %d counts %d bytes of nodes, want %d", write, d.nodes.size(), len(nodes))
		}
		if encoding.Size > maxWorkflowSize {
			compressed++
		}
		if len(d.nodes.packer.prefixes) > 1 {
			resumed++
		}
	}
	if compressed == 0 || compressed == 40 || resumed == 0 {
		t.Errorf("%d writes were compressed and %d went on from an earlier one, which tests too little", compressed, resumed)
	}
}

// A commit that only stamps a workflow must not make a new generation.
func TestUnchangedNodesAreWrittenBackByteForByte(t *testing.T) {
	input := noise(20_000)
	d := withInputs(t, 60, input)
	encode(t, d)
	setNode(d, 60, api.Succeeded, input)
	stored := encode(t, d).JSON
	for name, d := range map[string]*Document{"the writer": d, "a new owner": Decode(object(t, string(stored)))} {
		if !bytes.Equal(encode(t, d).JSON, stored) {
			t.Errorf("%s writes other bytes", name)
		}
	}
}

func TestAWriteCompressesOnlyWhatHasChanged(t *testing.T) {
	input := noise(20_000)
	d := withInputs(t, 100, input)
	whole := len(encode(t, d).JSON)
	for i := range 30 {
		setNode(d, 100+i, api.Succeeded, input)
		if err := d.nodes.update(d.Workflow.Status.Nodes); err != nil {
			t.Fatal(err)
		}
		read := 0
		d.nodes.packer.pack(d.nodes.inOrder(), func(n *encodedNode) []byte { read++; return d.nodes.memberOf(n) }, maxWorkflowSize)
		if most := prefixStep/len(input) + 1; read > most {
			t.Fatalf("one more node had %d compressed, want at most %d", read, most)
		}
	}
	if grown := len(encode(t, d).JSON) - whole; grown > len(input) {
		t.Errorf("30 nodes with the same input added %d bytes", grown)
	}
}

func TestNodesThatFitInOneGoAreNotOversize(t *testing.T) {
	input := noise(20_000)
	d := withInputs(t, 60, input)
	for i := range 20 {
		setNode(d, 60+i, api.Succeeded, input)
		encode(t, d)
	}
	room := len(d.nodes.packer.last) - 1
	setNode(d, 79, api.Succeeded, input)
	if err := d.nodes.update(d.Workflow.Status.Nodes); err != nil {
		t.Fatal(err)
	}
	if got := len(d.nodes.pack(room)); got > room {
		t.Errorf("they take %d bytes, and there is room for %d", got, room)
	}
}

// keptBy returns how many bytes of the heap the result of build keeps in use.
func keptBy(build func() any) int {
	inUse := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first leaves what pools hold.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, built := inUse(), build()
	defer runtime.KeepAlive(built)
	return inUse() - before
}

func TestAnInputOfManyNodesIsKeptOnce(t *testing.T) {
	const nodes, size = 400, 20_000
	d := withInputs(t, nodes, noise(size))
	var packed, offloaded, saved []byte
	for _, c := range []struct {
		name  string
		build func() any
	}{
		{"written", func() any { packed = encode(t, d).JSON; return d }},
		{"read", func() any { return Decode(&Object{JSON: packed}) }},
		{"read from the database", func() any {
			encoding, _ := d.EncodeOffloaded(func(nodes []byte) (string, error) { saved = nodes; return "v", nil })
			offloaded = encoding.JSON
			back := Decode(&Object{JSON: offloaded})
			back.Restore(saved)
			saved = nil
			return back
		}},
	} {
		if kept := keptBy(c.build); kept > nodes*size/3 {
			t.Errorf("%s, the workflow keeps %d bytes more", c.name, kept)
		}
	}
	runtime.KeepAlive(d)
}

// BenchmarkEncode is a write after one more node has finished.
func BenchmarkEncode(b *testing.B) {
	for _, c := range []struct{ nodes, input int }{{100, 400}, {1600, 400}, {10_000, 400}, {1900, 20_000}} {
		b.Run(fmt.Sprintf("%dx%d", c.nodes, c.input), func(b *testing.B) {
			input := noise(c.input)
			d := withInputs(b, c.nodes, input)
			encode(b, d)
			b.ReportAllocs()
			for b.Loop() {
				setNode(d, c.nodes, api.Succeeded, input)
				if _, err := d.Encode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
