// Works for a second after its first signal, and dies of a second one. Arguments:
// port: serves one request. stays: listens on meanwhile. metrics: has another port, which stays open.
const fs = require('fs'), net = require('net');
const has = word => process.argv.includes(word);
const log = line => fs.writeSync(1, line + '\n');

let client, isStopping = false;
const ready = () => fs.writeFileSync('ready', '');
const server = net.createServer(socket => {
  client = socket;
  socket.once('data', () => fs.writeFileSync('began', ''));
});
if (has('metrics')) net.createServer().listen(8081);
if (has('port')) server.listen(8080, ready); else setImmediate(ready);
setInterval(() => {}, 1000);

function stop() {
  if (isStopping) process.exit(1);
  isStopping = true;
  log(`signalled ${Date.now()}`);
  if (has('port') && !has('stays')) server.close();
  setTimeout(() => {
    const finish = () => { log('finished'); log('last line'); process.exit(0); };
    if (client) client.end('answer', finish); else finish();
  }, 1000);
}
// With a port it keeps its handler, so that only the listener can show that it is stopping.
for (const signal of ['SIGTERM', 'SIGINT']) process[has('port') ? 'on' : 'once'](signal, stop);
