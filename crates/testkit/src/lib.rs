//! A scripted model server and scratch workspaces for depute's tests.
