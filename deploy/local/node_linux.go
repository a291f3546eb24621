package local

import (
	"context"
	"errors"
)

// Init must be the first call in main, or in TestMain, of a program that calls Start.
func Init() {}

func (*Cluster) startNode(context.Context) error { return errors.New("the node is not built yet") }
