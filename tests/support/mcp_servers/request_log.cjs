// Has a server write the body of each request that it receives to the file in REQUEST_LOG, one a line.
const { appendFileSync } = require("node:fs");
const { IncomingMessage } = require("node:http");
const push = IncomingMessage.prototype.push;
IncomingMessage.prototype.push = function (chunk, ...rest) {
  this.received = [...(this.received ?? []), ...(chunk ? [chunk] : [])];
  if (chunk === null) appendFileSync(process.env.REQUEST_LOG, `${Buffer.concat(this.received)}\n`);
  return push.call(this, chunk, ...rest);
};
