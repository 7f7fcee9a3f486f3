"""`Job`, and turning a program and its files into the request that submits one."""
