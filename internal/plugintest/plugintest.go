// Package plugintest is an artifact plugin for tests. It keeps each artifact under its key, in the folder
// that the artifact's configuration names. It shares no code with the helper that calls it.
package plugintest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
)

// New returns the plugin's server. It calls observe with each request before it answers.
func New(observe func(method string, request []byte)) *grpc.Server {
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		// An empty message keeps all fields as unknown ones, which gives the bytes.
		var request, reply emptypb.Empty
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		method, _ := grpc.MethodFromServerStream(stream)
		observe(path.Base(method), request.ProtoReflect().GetUnknown())
		answer, err := answer(method, request.ProtoReflect().GetUnknown())
		if _, isStatus := status.FromError(err); err != nil && isStatus {
			return err
		} else if err != nil {
			answer = appendText(nil, 2, err.Error())
		}
		reply.ProtoReflect().SetUnknown(answer)
		return stream.SendMsg(&reply)
	}))
}

func answer(method string, request []byte) ([]byte, error) {
	success := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 1)
	switch method {
	case "/artifact.ArtifactService/Load":
		dir, key := locate(field(request, 1))
		if _, err := os.Stat(filepath.Join(dir, key)); errors.Is(err, fs.ErrNotExist) {
			return nil, status.Error(codes.NotFound, "no key "+key)
		}
		return success, copyAll(filepath.Join(dir, key), string(field(request, 2)))
	case "/artifact.ArtifactService/Save":
		dir, key := locate(field(request, 2))
		return success, copyAll(string(field(request, 1)), filepath.Join(dir, key))
	case "/artifact.ArtifactService/Delete":
		dir, key := locate(field(request, 1))
		return success, os.RemoveAll(filepath.Join(dir, key))
	case "/artifact.ArtifactService/ListObjects":
		var keys []byte
		dir, key := locate(field(request, 1))
		err := fs.WalkDir(os.DirFS(dir), key, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				keys = appendText(keys, 1, name)
			}
			return err
		})
		return keys, err
	}
	return nil, status.Error(codes.Unimplemented, method)
}

func locate(artifact []byte) (dir, key string) {
	location := field(artifact, 5)
	return string(field(location, 2)), string(field(location, 4))
}

// field returns a message's text or nested message of that number, or nil.
func field(message []byte, want protowire.Number) []byte {
	for {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == want && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return value
		}
		message = message[size:]
	}
}

func appendText(message []byte, number protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), text)
}

func copyAll(from, to string) error {
	if info, err := os.Stat(from); err == nil && info.IsDir() {
		return os.CopyFS(to, os.DirFS(from))
	}
	content, err := os.ReadFile(from)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o777)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o666)
}
