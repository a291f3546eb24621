package linearizability

import (
	"errors"
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit ends a search that takes too long. A correct history takes milliseconds.
const searchLimit = 2 * time.Minute

// check searches for an order of the operations in which step accepts each. If there is none, it draws them in an HTML file.
func check[State comparable, Event any](step func(State, Event) (State, bool), operations []porcupine.Operation, drawing string) error {
	model := porcupine.Model{
		Init: func() any { return *new(State) },
		Step: func(state, event, _ any) (bool, any) {
			next, legal := step(state.(State), event.(Event))
			return legal, next
		},
		DescribeOperation: func(event, _ any) string { return fmt.Sprintf("%+v", event) },
		DescribeState:     func(state any) string { return fmt.Sprintf("%+v", state) },
	}
	result, found := porcupine.CheckOperationsVerbose(model, operations, searchLimit)
	if result == porcupine.Ok {
		return nil
	}
	return errors.Join(fmt.Errorf("the verdict of Porcupine is %s: see %s", result, drawing), porcupine.VisualizePath(model, found, drawing))
}

// operation is an event, to be drawn in the given row.
func operation(row int, event any, at Span) porcupine.Operation {
	return porcupine.Operation{ClientId: row, Input: event, Call: int64(at.From), Return: int64(at.To)}
}
